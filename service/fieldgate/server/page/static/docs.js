// Swagger UI, with the page's key. Only a description that is fetched with a key has examples.

import { authorization, key, setKey } from "./api.js";

function startAgain(given) {
  setKey(given);
  location.reload();
}

const wrapActions = {
  authorize: (original) => (given) => (given.key.value === key() ? original(given) : startAgain(given.key.value)),
  logout: () => () => startAgain(null),
};
const ui = SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#docs",
  deepLinking: true,
  validatorUrl: null,
  plugins: [() => ({ statePlugins: { auth: { wrapActions } } })],
  requestInterceptor(request) {
    if (request.loadSpec) Object.assign(request.headers, authorization());
    return request;
  },
  onComplete: () => key() && ui.preauthorizeApiKey("key", key()),
});
