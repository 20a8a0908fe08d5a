// Reads the arguments of Rust's test binaries, so that one command line selects tests of both kinds.

const OPTIONS_WITH_A_VALUE = [
  "--color",
  "--format",
  "--logfile",
  "--shuffle-seed",
  "--test-threads",
  "-Z",
];

export function parseSelection(commandLine) {
  const words = commandLine.flatMap((word) => /^(--skip)=(.*)$/.exec(word)?.slice(1) ?? [word]);
  const wanted = [];
  const skipped = [];
  while (words.length > 0) {
    const word = words.shift();
    if (word === "--skip") skipped.push(words.shift());
    else if (OPTIONS_WITH_A_VALUE.includes(word)) words.shift();
    else if (!word.startsWith("-")) wanted.push(word);
  }
  const isExact = commandLine.includes("--exact");
  const matches = (name, filters) =>
    filters.some((filter) => (isExact ? name === filter : name.includes(filter)));
  return {
    isSelected: (name) => (wanted.length === 0 || matches(name, wanted)) && !matches(name, skipped),
    onlyList: commandLine.includes("--list"),
  };
}
