import logo from "./logo.svg";

const PATHS = {
  overview: "M3 13.5V8.5M8 13.5v-11M13 13.5v-8",
  memories: "M8 2 2 5l6 3 6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  recall: "M2.5 3h11v8h-6l-3 2.5V11h-2zM5.5 6h5M5.5 8.2h3",
  users: "M10.5 5a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0zM3 13.5a5 4 0 0 1 10 0",
  agents: "M3 5h10v8H3zM8 2.5V5M6 8.5v1M10 8.5v1",
  policy: "M8 2l5 2v4c0 3-2.2 5-5 6-2.8-1-5-3-5-6V4z",
  usage: "M2.5 12.5a6.2 6.2 0 1 1 11 0zM8 10l2.5-3.5",
  review: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  keys: "M8 11a3 3 0 1 1-6 0 3 3 0 0 1 6 0zM7.2 8.8 13.5 2.5M11.5 4.5l2 2",
  audit: "M3.5 2h9v12h-9zM6 5.5h4M6 8h4M6 10.5h2",
  graphiql: "M5 4.5 1.5 8 5 11.5M11 4.5 14.5 8 11 11.5M9 3 7 13",
  light:
    "M10.5 8a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0zM8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  dark: "M13.5 9.5A5.7 5.7 0 1 1 6.5 2.5a5.2 5.2 0 0 0 7 7z",
  leave: "M6.5 2.5H3v11h3.5M10.5 5l3 3-3 3M13.5 8h-7",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Brand() {
  return (
    <div className="brand">
      <img src={logo} alt="" width={22} height={22} />
      memward
    </div>
  );
}
