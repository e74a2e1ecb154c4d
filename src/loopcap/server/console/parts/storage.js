// What a browser remembers. It may deny storage to a framed page, and then memory must do.

function store(name) {
  const memory = new Map();
  const full = (key) => `loopcap ${location.pathname} ${key}`;
  return {
    get(key) {
      try {
        return memory.get(key) ?? window[name].getItem(full(key)) ?? "";
      } catch {
        return "";
      }
    },
    set(key, value) {
      try {
        if (value) window[name].setItem(full(key), value);
        else window[name].removeItem(full(key));
        memory.delete(key);
      } catch {
        memory.set(key, value);
      }
    },
  };
}

export const inTab = store("sessionStorage");
export const inBrowser = store("localStorage");

/** Keep what is typed in a field through a reload or a change of page. */
export function kept(field, key) {
  field.value = inTab.get(key) || field.value;
  field.addEventListener("input", () => inTab.set(key, field.value));
  return field;
}
