// install.sh's download, for a container that has neither curl nor wget.
// Usage: node fetch.cjs URL SHA256 PROGRAM. It prints the file's SHA-256, and keeps it only if that is the one given.
const { createHash } = require("node:crypto");
const { mkdirSync, readFileSync, writeFileSync } = require("node:fs");
const { dirname } = require("node:path");
const { setTimeout: pause } = require("node:timers/promises");

const [url, pinned, program] = process.argv.slice(2);

/** @param {number[]} pauses Seconds before each further try, as with curl. @returns {Promise<Buffer>} */
async function download(pauses) {
  if (url.startsWith("file:")) return readFileSync(new URL(url));
  try {
    const reply = await fetch(url, { signal: AbortSignal.timeout(120_000) });
    if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
    return Buffer.from(await reply.arrayBuffer());
  } catch (error) {
    if (pauses.length === 0) throw error;
    console.error(`${error}. Trying again in ${pauses[0]} s.`);
    await pause(pauses[0] * 1000);
    return download(pauses.slice(1));
  }
}

download([1, 2]).then(
  (bytes) => {
    const found = createHash("sha256").update(bytes).digest("hex");
    if (found === pinned) {
      mkdirSync(dirname(program), { recursive: true });
      writeFileSync(program, bytes, { mode: 0o755 });
    }
    console.log(found);
  },
  (error) => {
    console.error(`${error} ${error.cause ?? ""}`);
    process.exitCode = 1;
  },
);
