// PostGraphile on memward's tables, under the same role and policies. It checks no credential:
// the bearer token is taken to be the org's id.

import { createServer } from "node:http";
import process from "node:process";

import { postgraphile } from "postgraphile";
import { makePgService } from "postgraphile/adaptors/pg";
import { grafserv } from "postgraphile/grafserv/node";
import { PostGraphileAmberPreset } from "postgraphile/presets/amber";

const api = postgraphile({
  extends: [PostGraphileAmberPreset],
  disablePlugins: ["PgIndexBehaviorsPlugin", "PgRBACPlugin"],
  pgServices: [makePgService({ connectionString: process.env.DATABASE_URL, schemas: ["public"], pubsub: false })],
  schema: { dynamicJson: true },
  grafast: {
    context: ({ node }) => ({
      pgSettings: {
        role: "app_user",
        "app.current_org_id": node.req.headers.authorization.slice("Bearer ".length),
        "app.agent_id": "*",
        "app.enforce_actor_isolation": "off",
      },
    }),
  },
});

const server = createServer();
await api.createServ(grafserv).addTo(server);
await api.getSchema();
server.listen(Number(process.env.PORT), "127.0.0.1", () => process.stdout.write("listening\n"));
