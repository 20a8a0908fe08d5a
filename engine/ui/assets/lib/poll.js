// Repeats a request while someone is looking, with a pause after each reply.

/**
 * @template Reply
 * @param {object} job
 * @param {() => Promise<Reply>} job.load
 * @param {(reply: Reply) => void} job.show
 * @param {(error: unknown) => void} job.fail
 * @param {number} job.intervalMs
 * @param {AbortSignal} [job.signal] Ends the polling.
 * @param {() => boolean} [job.isWanted]
 * @returns {() => void} Asks again at once. A reply still on its way is dropped, as it is older.
 */
export function poll({ load, show, fail, intervalMs, signal, isWanted = () => true }) {
  let latestRound = 0;
  let timer = setTimeout(refresh);

  async function refresh() {
    clearTimeout(timer);
    const round = ++latestRound;
    const isCurrent = () => round === latestRound && !signal?.aborted;
    if (isCurrent() && !document.hidden && isWanted()) {
      try {
        const reply = await load();
        if (isCurrent()) show(reply);
      } catch (error) {
        if (isCurrent()) fail(error);
      }
    }
    if (isCurrent()) timer = setTimeout(refresh, intervalMs);
  }

  document.addEventListener("visibilitychange", refresh, { signal });
  return refresh;
}
