// Lets the conformance suite load on Node 20, whose `fs` has no `globSync`. Its server scenarios never call that.

import { register } from "node:module";

const module = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const fs = module(`export * from "node:fs"; export const globSync = undefined;`);
register(module(`export const resolve = (name, context, next) =>
  next(name === "fs" && context.parentURL.includes("/conformance/dist/") ? ${JSON.stringify(fs)} : name, context);`));
