import type { ResultOf, VariablesOf } from "@graphql-typed-document-node/core";
import { parse, print, separateOperations } from "graphql";
import { createClient } from "graphql-ws";
import type * as Generated from "../../generated/api";
import source from "./operations.graphql?raw";

type NameOf<Export> = Export extends `${infer Name}Document` ? Name : never;
/** The name of an operation in operations.graphql. */
export type Operation = NameOf<keyof typeof Generated>;
export type Result<Name extends Operation> = ResultOf<(typeof Generated)[`${Name}Document`]>;
export type Variables<Name extends Operation> = VariablesOf<(typeof Generated)[`${Name}Document`]>;

export const ENDPOINT = "/graphql";
const operations = separateOperations(parse(source));

/** One operation, with the fragments that it uses. */
export function documentOf(name: Operation): string {
  const operation = operations[name];
  if (!operation) throw new Error(`no operation named ${name}`);
  return print(operation);
}

/** A failure, with the gateway's error code if it gave one. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly code?: string,
  ) {
    super(message);
  }

  static from(cause: unknown): ApiError {
    if (cause instanceof ApiError) return cause;
    return new ApiError(cause instanceof Error ? cause.message : String(cause));
  }
}

/** The codes that mean that no request of this credential will be let in. */
const SHUT_OUT = ["UNAUTHENTICATED", "ORG_SUSPENDED", "IP_NOT_ALLOWED"];
const patienceMs = (name: Operation) => (/^(PutDocument|Erase|Verify)/.test(name) ? 330_000 : 35_000);

interface Reply<Data> {
  data?: Data;
  errors?: { message: string; extensions?: { code?: string } }[];
}

/** The gateway, as one credential sees it while acting for one end user or for none. */
export class Client {
  readonly headers: Record<string, string>;
  /** Says "change" when what was read may be out of date. */
  readonly events = new EventTarget();
  private shutOut?: (error: ApiError) => void;

  constructor(
    readonly key: string,
    readonly actor = "",
  ) {
    this.headers = { authorization: `Bearer ${key}` };
    // A header is bytes, and the gateway reads them as UTF-8.
    if (actor) this.headers["memward-actor"] = String.fromCharCode(...new TextEncoder().encode(actor));
  }

  async request<Name extends Operation>(name: Name, variables: Variables<Name>, signal?: AbortSignal) {
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), patienceMs(name));
    const response = await fetch(ENDPOINT, {
      method: "POST",
      headers: { ...this.headers, "content-type": "application/json" },
      body: JSON.stringify({ query: documentOf(name), variables }),
      signal: AbortSignal.any(signal ? [signal, late.signal] : [late.signal]),
    }).catch(() => undefined);
    const reply = ((await response?.json().catch(() => undefined)) ?? {}) as Reply<Result<Name>>;
    clearTimeout(timer);
    if (!response || late.signal.aborted) {
      const cause = late.signal.aborted
        ? "The gateway did not answer in time."
        : "The gateway cannot be reached.";
      const isChange = documentOf(name).includes(`mutation ${name}`);
      throw new ApiError(isChange ? `${cause} The change may have been made all the same.` : cause);
    }
    const [first] = reply.errors ?? [];
    if (first) {
      const error = new ApiError(first.message, first.extensions?.code);
      if (SHUT_OUT.includes(error.code ?? "")) this.shutOut?.(error);
      throw error;
    }
    if (!reply.data) throw new ApiError(`The gateway answered with status ${response.status}.`);
    return reply.data;
  }

  onShutOut(listener: (error: ApiError) => void) {
    this.shutOut = listener;
  }

  changed() {
    this.events.dispatchEvent(new Event("change"));
  }

  /** A socket that opens with its first subscription. */
  socket() {
    return createClient({
      url: location.origin.replace(/^http/, "ws") + ENDPOINT,
      connectionParams: { authorization: this.headers.authorization, actor: this.actor || undefined },
      retryAttempts: 0,
    });
  }
}
