import { setNonce } from "get-nonce";
import { createRoot } from "react-dom/client";
import { App } from "./App";
import { startSession } from "./session";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/parts.css";
import "./styles/views.css";

startSession();
// GraphiQL's dialogs add a style element, which the page's policy admits by this nonce.
setNonce(document.querySelector<HTMLElement>("meta[property=csp-nonce]")?.nonce ?? "");
createRoot(document.getElementById("root")!).render(<App />);
