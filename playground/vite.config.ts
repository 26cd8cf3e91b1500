import { defineConfig, loadEnv } from "vite";

export default defineConfig(({ mode }) => ({
  base: "/playground/",
  // The gateway puts a fresh nonce here in each response.
  html: { cspNonce: "__CSP_NONCE__" },
  css: {
    postcss: {
      // GraphiQL inlines two font families. The page uses the system's, and its policy allows none.
      plugins: [{ postcssPlugin: "no-fonts", AtRule: { "font-face": (rule) => void rule.remove() } }],
    },
  },
  build: {
    // The gateway serves one flat folder, and its policy allows no data: URL.
    assetsDir: "",
    assetsInlineLimit: 0,
    target: "es2022",
    reportCompressedSize: false,
    chunkSizeWarningLimit: 1000,
  },
  server: {
    proxy: {
      "/graphql": {
        target: new URL(loadEnv(mode, ".", "MEMWARD_").MEMWARD_URL ?? "http://127.0.0.1:4000").origin,
        ws: true,
      },
    },
  },
}));
