// A view's state is in the address: `#/memories/<id>?tags=food`. A fragment is never sent to a server.

import { useSyncExternalStore } from "react";

type Params = Record<string, string>;

function subscribe(listener: () => void) {
  addEventListener("hashchange", listener);
  return () => removeEventListener("hashchange", listener);
}

function parse(hash: string) {
  const [path = "", query] = hash.split("?");
  const [, view = "", id = ""] = path.split("/");
  // Unlike decodeURIComponent, this takes a mistyped escape as it stands.
  const decoded = new URLSearchParams(`id=${id}`).get("id") ?? "";
  return { view, id: decoded, params: Object.fromEntries(new URLSearchParams(query)) };
}

export const useRoute = () => parse(useSyncExternalStore(subscribe, () => location.hash));

export function link(view: string, id = "", params: Params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#/${view}${id && `/${encodeURIComponent(id)}`}${query && `?${query}`}`;
}

/** The current address with something else open in it, or with other parameters. */
export function here(change: { id?: string; params?: Params }) {
  const { view, id, params } = { ...parse(location.hash), ...change };
  return link(view, id, params);
}

/** A step is one that Back undoes. A letter that was typed is not. */
export function go(address: string, isStep = true) {
  history[isStep ? "pushState" : "replaceState"](null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** What a view's controls hold, and a way to bind each. A change goes back to the first page. */
export function useChoices<Choices extends Params>(defaults: Choices) {
  const { params } = useRoute();
  const entries = Object.entries(defaults).map(([name, usual]) => [name, params[name] ?? usual]);
  const choices = Object.fromEntries(entries) as Choices;
  const choose = (name: keyof Choices & string, value: string, isStep = true) =>
    go(here({ params: { ...params, page: "", [name]: value === defaults[name] ? "" : value } }), isStep);
  const control = (name: keyof Choices & string, label: string) => ({
    "aria-label": label,
    value: choices[name],
    onChange: ({ target }: { target: HTMLInputElement | HTMLSelectElement }) =>
      choose(name, target.value, target instanceof HTMLSelectElement),
  });
  return { choices, choose, control };
}

export type Control<Choices extends Params> = ReturnType<typeof useChoices<Choices>>["control"];
