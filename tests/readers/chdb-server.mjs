// Puts chdb, which embeds a current ClickHouse, behind as much of its HTTP interface as profctl uses.
//
//   node chdb-server.mjs PORT DIRECTORY

import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";

import { Session } from "chdb";

const [port, directory] = process.argv.slice(2);
const session = new Session(`${directory}/data`);
const NOT_SETTINGS = ["query", "database", "default_format", "wait_end_of_query"];
const quote = (text) => `'${text.replace(/['\\]/g, "\\$&")}'`;

const arranged = new Map();
function arrange(name, statement) {
  if (arranged.get(name) !== statement) session.query(statement);
  arranged.set(name, statement);
}

async function answer(request) {
  const parameters = new URL(request.url, "http://localhost").searchParams;
  const received = await buffer(request);
  const body = request.headers["content-encoding"] === "gzip" ? gunzipSync(received) : received;

  arrange("database", `USE ${parameters.get("database") ?? "default"}`);
  for (const [name, value] of parameters)
    if (!NOT_SETTINGS.includes(name)) arrange(name, `SET ${name} = ${quote(value)}`);

  // A statement is text here, so the rows of an insert go through a file.
  let statement = body.toString();
  if (parameters.has("query")) {
    writeFileSync(`${directory}/rows`, body);
    const from = ` FROM INFILE ${quote(`${directory}/rows`)} FORMAT `;
    statement = parameters.get("query").replace(" FORMAT ", from);
  }
  const format = / FORMAT (\w+)$/.exec(statement)?.[1] ?? parameters.get("default_format");
  return (await session.queryAsync(statement, { format: format ?? "TabSeparated" })).bytes();
}

// The session has one current database, so requests take turns.
let previous = Promise.resolve();
createServer((request, response) => {
  previous = previous
    .then(() => answer(request))
    .then((bytes) => response.end(bytes))
    .catch((error) => response.writeHead(500).end(error.message));
}).listen(Number(port), "127.0.0.1");
