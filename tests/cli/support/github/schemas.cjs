// Checks a file against published schemas, and prints what does not fit.
//   node schemas.cjs sarif FILE      a SARIF log
//   node schemas.cjs traffic FILE    what the stand-in for GitHub received and sent
// NODE_PATH must lead to the packages that docs/architecture.md lists.

const fs = require("fs");
const path = require("path");

function read(file) {
  const roots = (process.env.NODE_PATH || "").split(path.delimiter);
  const found = roots.map((root) => path.join(root, file)).find(fs.existsSync);
  if (!found) throw new Error(`${file} is not under NODE_PATH`);
  return fs.readFileSync(found, "utf8");
}

function check(Ajv, schema, value, label) {
  const ajv = new Ajv({ strict: false, logger: false, validateSchema: false });
  require("ajv-formats")(ajv);
  if (!ajv.validate(schema, value)) problems.push(`${label}: ${ajv.errorsText()}`);
}

// The part of an OpenAPI schema that `value` touches, with every unknown key forbidden.
// The stand-in sends only the fields that regguard reads, so `required` binds only requests.
function narrow(spec, schema, value, whole) {
  if (schema.$ref) {
    return narrow(spec, schema.$ref.split("/").slice(1).reduce((at, key) => at[key], spec), value, whole);
  }
  const inner = (part, item) => narrow(spec, part, item, whole);
  const { properties, items, allOf, anyOf, oneOf, required, nullable, ...rest } = schema;
  if (value === null && nullable) return {};
  if (anyOf || oneOf) return { anyOf: (anyOf || oneOf).map((part) => inner(part, value)) };
  if (allOf) return { anyOf: allOf.map((part) => inner(part, value)) };
  if (items && Array.isArray(value)) {
    return { ...rest, items: value.map((item) => inner(items, item)) };
  }
  if (properties && value instanceof Object) {
    const known = Object.keys(value).filter((key) => key in properties);
    rest.properties = Object.fromEntries(known.map((key) => [key, inner(properties[key], value[key])]));
    rest.additionalProperties = false;
    if (whole && required) rest.required = required;
  }
  return rest;
}

function checkPart(spec, schema, value, whole, label) {
  check(require("ajv"), narrow(spec, schema, value, whole), value, label);
}

function checkRest(spec, exchange) {
  const method = exchange.method.toLowerCase();
  const pattern = (template) => template.replace(/{(path|ref)}$/, ".+").replace(/{[^}]+}/g, "[^/]+");
  const template = Object.keys(spec.paths).find(
    (template) => spec.paths[template][method] && new RegExp(`^${pattern(template)}$`).test(exchange.path),
  );
  const label = `${exchange.method} ${exchange.path}`;
  if (!template) return problems.push(`${label}: no such operation`);
  const operation = spec.paths[template][method];
  seen.add(operation.operationId);
  const resolve = (part) => (part.$ref ? spec.components[part.$ref.split("/")[2]][part.$ref.split("/")[3]] : part);
  for (const name of new URLSearchParams(exchange.query).keys()) {
    if (!operation.parameters.some((known) => resolve(known).name === name)) problems.push(`${label}: no ${name}`);
  }
  if (operation.requestBody) {
    checkPart(spec, operation.requestBody.content["application/json"].schema, exchange.request, true, label);
  }
  const response = operation.responses[exchange.status];
  if (!response) return problems.push(`${label}: never answers ${exchange.status}`);
  if (exchange.reply !== null) {
    checkPart(spec, resolve(response).content["application/json"].schema, exchange.reply, false, `reply to ${label}`);
  }
}

// Running the query over the stand-in's reply checks the query, its variables and the reply.
function checkGraphql(schema, { request, reply }) {
  const result = require("graphql").graphqlSync({
    schema,
    source: request.query,
    variableValues: request.variables,
    rootValue: reply.data,
  });
  seen.add(Object.keys(reply.data)[0]);
  if (result.errors) problems.push(`${request.query}: ${result.errors.join("; ")}`);
  else require("assert").deepEqual(JSON.parse(JSON.stringify(result.data)), reply.data);
}

function checkTraffic(traffic) {
  const rest = JSON.parse(read("@octokit/openapi/generated/api.github.com.json"));
  const hooks = JSON.parse(read("@octokit/openapi-webhooks/generated/api.github.com.json"));
  const graph = require("graphql").buildSchema(read("@octokit/graphql-schema/schema.graphql"), { assumeValid: true });
  for (const entry of new Set(traffic.map((entry) => JSON.stringify(entry))).values()) {
    const exchange = JSON.parse(entry);
    if (exchange.event) {
      const name = `${exchange.event}-${exchange.payload.action}`.replaceAll("_", "-");
      seen.add(name);
      checkPart(hooks, hooks.webhooks[name].post.requestBody.content["application/json"].schema, exchange.payload, false, name);
    } else if (exchange.path === "graphql") checkGraphql(graph, exchange);
    else checkRest(rest, exchange);
  }
}

const problems = [];
const seen = new Set();
const value = JSON.parse(fs.readFileSync(process.argv[3], "utf8"));
if (process.argv[2] === "sarif") {
  const schema = JSON.parse(read("@microsoft/sarif-multitool-ts/assets/sarif-2.1.0.schema.json"));
  check(require("ajv/dist/2020"), schema, value, "SARIF");
} else checkTraffic(value);
console.log(JSON.stringify({ problems, seen: [...seen].sort() }));
