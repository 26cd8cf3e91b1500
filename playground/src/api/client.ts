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

interface Reply<Data> {
  data?: Data;
  errors?: { message: string; extensions?: { code?: string } }[];
}

/** The gateway, as one credential sees it while acting for one end user or for none. */
export class Client {
  readonly headers: Record<string, string>;
  /** Says "change" when what was read may be out of date. */
  readonly events = new EventTarget();

  constructor(
    readonly key: string,
    readonly actor = "",
  ) {
    this.headers = { authorization: `Bearer ${key}` };
    // A header is bytes, and the gateway reads them as UTF-8.
    if (actor) this.headers["memward-actor"] = String.fromCharCode(...new TextEncoder().encode(actor));
  }

  async request<Name extends Operation>(name: Name, variables: Variables<Name>, signal?: AbortSignal) {
    const response = await fetch(ENDPOINT, {
      method: "POST",
      headers: { ...this.headers, "content-type": "application/json" },
      body: JSON.stringify({ query: documentOf(name), variables }),
      signal,
    }).catch(() => {
      throw new ApiError("The gateway cannot be reached.");
    });
    const reply = (await response.json().catch(() => ({}))) as Reply<Result<Name>>;
    const [error] = reply.errors ?? [];
    if (error) throw new ApiError(error.message, error.extensions?.code);
    if (!reply.data) throw new ApiError(`The gateway answered with status ${response.status}.`);
    return reply.data;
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
