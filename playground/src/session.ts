// Credentials, the theme and passing messages. What is kept is kept in sessionStorage, for this tab alone.

import { useSyncExternalStore } from "react";
import type { IssuedFragment } from "../generated/api";
import { go, here } from "./route";

export type Theme = "light" | "dark";

export interface Session {
  keys: string[];
  /** The key in use. */
  key?: string;
  /** The end user to act for, or "" for none. */
  actor: string;
  theme?: Theme;
}

const SLOT = "memward";
const listeners = new Set<() => void>();
const systemDark = matchMedia("(prefers-color-scheme: dark)");
// Read once: in Chromium, reading `matches` just after a change swallows the event.
let prefersDark = systemDark.matches;
let session: Session = { keys: [], actor: "" };

function notify() {
  document.documentElement.dataset.theme = theme();
  listeners.forEach((listener) => listener());
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

function theme(): Theme {
  return session.theme ?? (prefersDark ? "dark" : "light");
}

export function update(change: Partial<Session>) {
  // One org's filters and cursors mean nothing to the next.
  if (session.key && "key" in change && change.key !== session.key && location.hash.includes("?"))
    go(here({ params: {} }), false);
  session = { ...session, ...change };
  try {
    sessionStorage.setItem(SLOT, JSON.stringify(session));
  } catch {
    // With storage turned off, the session lasts until the page is reloaded.
  }
  notify();
}

/** Whether a text could be sent as a bearer credential. */
export const isCredential = (text: string) => /^[!-~]+$/.test(text);

export function signIn(keys: string[]) {
  update({ keys: [...new Set([...session.keys, ...keys])], key: keys[0], actor: "" });
}

/** Goes on with the successor of the key in use. */
export function replaceKey(successor: string) {
  update({ keys: session.keys.map((key) => (key === session.key ? successor : key)), key: successor });
}

export function signOut(of: string[]) {
  const keys = session.keys.filter((key) => !of.includes(key));
  update({ keys, key: keys[0], actor: "" });
}

/** Takes the keys of a signed-in link out of the address, and out of the tab's history. */
function followAddress() {
  const keys = new URLSearchParams(location.hash.slice(1)).getAll("key");
  if (keys.length > 0) history.replaceState(null, "", location.pathname);
  if (keys.some(isCredential)) signIn(keys.filter(isCredential));
  notify();
}

export function startSession() {
  try {
    session = { ...session, ...(JSON.parse(sessionStorage.getItem(SLOT) ?? "{}") as Partial<Session>) };
  } catch {
    // Nothing that can be used was kept.
  }
  followAddress();
  addEventListener("hashchange", followAddress);
  systemDark.addEventListener("change", ({ matches }) => {
    prefersDark = matches;
    notify();
  });
}

export const useSession = () => useSyncExternalStore(subscribe, () => session);
export const useTheme = () => useSyncExternalStore(subscribe, theme);

export type Issued = IssuedFragment;
let passing: { notice?: { text: string }; issued?: Issued | null } = {};

/** Says what an action did. With no text, takes that away. */
export function announce(text?: string) {
  passing = { ...passing, notice: text ? { text } : undefined };
  notify();
}

/** Shows a new key until its holder is done with it. */
export function showKey(issued?: Issued | null) {
  passing = { ...passing, issued };
  notify();
}

export const usePassing = () => useSyncExternalStore(subscribe, () => passing);
