// Keeps the key for as long as the tab lives.

const ITEM = "corelane.key";

export function storedKey() {
  try {
    return sessionStorage.getItem(ITEM);
  } catch {
    return null;
  }
}

/** @param {string | null} key */
export function storeKey(key) {
  try {
    if (key === null) sessionStorage.removeItem(ITEM);
    else sessionStorage.setItem(ITEM, key);
  } catch {
    // Where the browser forbids storage, the key lasts until the page is reloaded.
  }
}
