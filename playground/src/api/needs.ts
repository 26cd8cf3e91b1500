// What each kind of work needs of a credential. Asking without it would put a refusal in the audit log.

import type { Viewer } from "./hooks";

export interface Needs {
  anyOf: string[];
  /** What the caller must not be bound to. Acting for an end user is such a binding. */
  notBound?: ("agentId" | "actorId")[];
}

const WHOLE_ORG: Needs["notBound"] = ["agentId", "actorId"];

export const NEEDS = {
  read: { anyOf: ["memory:read"] },
  write: { anyOf: ["memory:write"] },
  forget: { anyOf: ["memory:delete"] },
  review: { anyOf: ["memory:review"] },
  subscribe: { anyOf: ["memory:subscribe"] },
  export: { anyOf: ["memory:export"] },
  seeUsers: { anyOf: ["memory:read", "memory:export", "memory:erase"] },
  eraseUser: { anyOf: ["memory:erase"], notBound: ["agentId"] },
  eraseAgent: { anyOf: ["memory:erase"], notBound: ["actorId"] },
  seeReceipts: { anyOf: ["memory:erase"], notBound: WHOLE_ORG },
  seeAgents: { anyOf: ["memory:read", "agent:manage"] },
  manageAgents: { anyOf: ["agent:manage"], notBound: WHOLE_ORG },
  seeKeys: { anyOf: ["key:read", "key:manage"] },
  manageKeys: { anyOf: ["key:manage"] },
  manageOrg: { anyOf: ["org:manage"], notBound: WHOLE_ORG },
  audit: { anyOf: ["audit:read"], notBound: WHOLE_ORG },
} satisfies Record<string, Needs>;

export const meets = (viewer: Viewer, { anyOf, notBound = [] }: Needs) =>
  anyOf.some((scope) => viewer.scopes.includes(scope)) && notBound.every((binding) => !viewer[binding]);

export const describe = ({ anyOf, notBound }: Needs) =>
  `the scope ${anyOf.join(" or ")}${notBound ? ", for the whole org and not for one agent or end user" : ""}`;
