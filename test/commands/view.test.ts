// The server of `h5coord view`. test/system/view.test.ts has its page.
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, readdirSync, renameSync, statSync, symlinkSync } from "node:fs";
import { request } from "node:http";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { proxyUrl } from "../../cli/view/access.ts";
import { parse, VALUES_HEADER } from "../../cli/view/messages.ts";
import { serveView } from "../../cli/view/server.ts";
import { open } from "../../client/index.ts";
import { flock } from "../../shared/node/flock.ts";
import { makeFile, workspace } from "./support.ts";

const SLOW = { timeout: 60_000 };
const PAGE = new Map([["", { type: "text/html", body: "the page" }]]);
const ROWS = { dtype: "int32", shape: [0], maxShape: [null] };

async function viewing(path, options) {
  const server = await serveView(path, PAGE, options);
  onTestFinished(() => server.close());
  const send = async (path, { body, headers, method = body === undefined ? "GET" : "POST" } = {}) => {
    const sent = request({ host: "127.0.0.1", port: server.port, agent: false, path, method, headers });
    const [response] = await once(sent.end(JSON.stringify(body)), "response");
    const bytes = await buffer(response);
    return { status: response.statusCode, headers: response.headers, bytes, text: String(bytes) };
  };
  const call = (name, body) => send(`/${server.token}/${name}`, { body });
  const ask = async (name, body) => {
    const { status, text } = await call(name, body);
    if (status !== 200) throw new Error(text);
    return parse(text);
  };
  const describe = async (path) => (await ask("descriptions", [path]))[0];
  /** Gives the elements, or the refusal's text. */
  const values = async (path, ...part) => {
    const { status, headers, bytes, text } = await call("values", { path, part });
    if (status !== 200) return text;
    const { encoding } = JSON.parse(headers[VALUES_HEADER]);
    if (encoding === "lines") return text.trimEnd().split("\n").map(parse);
    return Array.from(new globalThis[encoding](Uint8Array.from(bytes).buffer));
  };
  return { ...server, send, call, ask, describe, values };
}

async function writing(path, options) {
  const file = await open(path, "a", { durability: "process", ...options });
  onTestFinished(() => file.close());
  return file;
}

test("it answers only with the token, under its own names, to its own page, and changes nothing", async () => {
  const path = await makeFile(workspace()("run.h5"), { x: { data: [1] } });
  const { send, call, token, port } = await viewing(path, {
    proxy: "https://hub.example.org/user/ada/proxy/{port}",
  });
  const status = async (target, options) => (await send(target, options)).status;
  for (const target of [
    "/",
    "/state",
    `/${token}`,
    `/${token.slice(1)}/state`,
    `/${token}/../state`,
    `/state?${token}/`,
  ])
    expect(await status(target), target).toBe(403);
  expect(await status(`/${token}/run.h5`)).toBe(404);
  expect(await status(`/user/ada/proxy/${port}/${token}/`)).toBe(200);

  const cases = [
    [{ host: "localhost:9", origin: "http://localhost:9" }, 200],
    [{ host: "[::1]:9" }, 200],
    [{ host: "hub.example.org", origin: "https://hub.example.org" }, 200],
    [{ origin: "https://hub.example.org" }, 200],
    [{ host: "other.example.org" }, 403],
    [{ host: "localhost.example.org" }, 403],
    [{ host: "hub.example.org", origin: "http://hub.example.org" }, 403],
    [{ origin: "http://127.0.0.1:9" }, 403],
    [{ origin: "null" }, 403],
  ];
  for (const [headers, expected] of cases)
    expect(await status(`/${token}/state`, { headers }), JSON.stringify(headers)).toBe(expected);

  for (const method of ["PUT", "DELETE", "POST", "OPTIONS"])
    expect(await status(`/${token}/state`, { method })).toBe(405);
  for (const body of [null, { path: "x", part: [-1] }, { path: "x", part: [{ first: 0.5 }] }])
    expect((await call("values", body)).status).toBe(400);
  expect((await call("descriptions", ["x".repeat(2 ** 20)])).status).toBe(413);
  const { headers, text } = await call("");
  expect(text).toBe("the page");
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none';(?!.*unsafe)/);
  await expect(serveView(path, PAGE, { port })).rejects.toThrow(`Cannot listen on port ${port}`);
});

test("a proxy's address comes from the flag and from JupyterHub's variables", () => {
  const hub = { JUPYTERHUB_SERVICE_PREFIX: "/user/ada/" };
  const href = (flag, variables) => proxyUrl(flag, variables, 81)?.href;
  expect(href(undefined, { ...hub, JUPYTERHUB_PUBLIC_URL: "" })).toBe(undefined);
  expect(href(undefined, { ...hub, JUPYTERHUB_PUBLIC_URL: "https://a.example/user/ada/" })).toBe(
    "https://a.example/user/ada/proxy/81/",
  );
  expect(href("https://a.example", hub)).toBe("https://a.example/user/ada/proxy/81/");
  expect(href("https://a.example/node/n1/{port}", hub)).toBe("https://a.example/node/n1/81/");
  expect(href("https://p{port}.example", {})).toBe("https://p81.example/");
  expect(() => href("a.example:8000", hub)).toThrow("--proxy must be a URL");
});

test("links and virtual datasets lead only to files under the file's folder", async () => {
  const at = workspace();
  mkdirSync(at("run/parts"), { recursive: true });
  mkdirSync(at("run-other"));
  const secret = await makeFile(at("run-other/secret.h5"), { x: { data: [666] } });
  const stripes = { count: 1, size: 4096 };
  await makeFile(at("run/parts/near.h5"), { x: { data: [7] } });
  await makeFile(at("run/striped.h5"), { x: { data: [8] } }, { stripes });
  await makeFile(at("run/moved.h5"), { x: { data: [666] } }, { stripes });
  const subfile = readdirSync(at("run")).find((name) => /^moved.*_of_1$/.test(name));
  renameSync(at(`run/${subfile}`), at("run-other/subfile"));
  symlinkSync(at("run-other/subfile"), at(`run/${subfile}`));
  symlinkSync(secret, at("run/alias.h5"));
  symlinkSync(at("run-other"), at("run/folder"));
  const relay = await writing(at("run/relay.h5"));
  await relay.link("x", { file: secret, path: "/x" });
  await relay.close();

  const inside = { "parts/near.h5": 7, "striped.h5": 8 };
  const outside = [secret, "../run-other/secret.h5", "alias.h5", "folder/secret.h5", "relay.h5", "moved.h5"];
  const names = [...Object.keys(inside), ...outside];
  const file = await writing(at("run/run.h5"));
  for (const [i, name] of names.entries()) {
    await file.link(`link${i}`, { file: name, path: "/x" });
    const sources = [{ file: name, path: "/x", shape: [1] }];
    await file.createVirtualDataset(`virtual${i}`, { dtype: "float64", shape: [1], sources });
  }
  const { values, describe } = await viewing(at("run/run.h5"));
  const refusal = expect.stringContaining(`which is outside ${at("run")}/`);
  for (const [i, name] of names.entries()) {
    for (const path of [`link${i}`, `virtual${i}`])
      expect(await values(path, 0), `${path} to ${name}`).toEqual(name in inside ? [inside[name]] : refusal);
  }
  expect(await describe("link2")).toEqual({ kind: "unresolved", problem: refusal });
});

test("types and values come in H5Web's forms", async () => {
  const fields = {
    id: "uint64",
    z: "complex64",
    pair: { array: "int8", shape: [2] },
    name: "string",
    on: "bool",
    day: "datetime64[D]",
  };
  const path = await makeFile(workspace()("run.h5"), {
    table: {
      dtype: { fields },
      data: [{ id: 2n ** 63n, z: [NaN, 2], pair: [3, 4], name: 'a\n{"$b', on: true, day: "2024-05-06" }],
    },
    big: {
      dtype: ">i2",
      shape: [2, 2],
      data: [1, 2, 3, -4],
      attrs: {
        fill: NaN,
        grid: [
          [1, 2],
          [3, 4],
        ],
        n: 5n,
        wide: new Uint8Array(300_000),
      },
    },
    state: { dtype: { enum: { off: 0, on: 5 }, base: "int64" }, data: [5, 0] },
    flags: { data: [true, false], attrs: { _FillValue: [-9] } },
    times: { dtype: "datetime64[ns]", data: ["2024-05-06T07:08:09.000000001", "NaT"] },
    waits: { dtype: "timedelta64[s]", data: [90n] },
  });
  const { values, describe, ask } = await viewing(path);
  expect(await values("table", { first: 1 })).toEqual([
    [2n ** 63n, [NaN, 2], "[3, 4]", 'a\n{"$b', true, "2024-05-06"],
  ]);
  expect((await describe("table")).type.fields.map(([, type]) => type.class).join()).toBe(
    "Integer,Complex,String,String,Boolean,String",
  );
  expect(await values("times", { first: 2 })).toEqual(["2024-05-06T07:08:09.000000001", "NaT"]);
  expect([(await describe("waits")).type.class, await values("waits", 0)]).toEqual(["Integer", [90n]]);
  expect((await describe("flags")).attributes).toMatchObject([{ shape: [], value: -9 }]);
  expect(await values("big", 1, { first: 2 })).toEqual([3, -4]);
  expect(await values("state", { first: 2 })).toEqual([5, 0]);
  expect(await values("flags", { first: 2 })).toEqual([1, 0]);
  expect(await values("flags", { first: 3 })).toBe("The shape of flags has changed.");
  expect((await describe("state")).type.mapping).toEqual({ 0: "off", 5: "on" });
  expect(await describe("big")).toMatchObject({
    type: { class: "Integer", size: 16, signed: true, endianness: "big-endian" },
    attributes: [
      "NaN",
      [
        [1, 2],
        [3, 4],
      ],
      5,
      "(too large to show)",
    ].map((value) => ({ value })),
  });
  expect(await ask("paths")).toEqual(["/big", "/flags", "/state", "/table", "/times", "/waits"]);
});

test("a slice of a huge dataset is served, and too much is refused", async () => {
  const path = workspace()("run.h5");
  const file = await writing(path);
  const stack = {
    dtype: "uint16",
    shape: [50_000, 1024, 1024],
    chunks: [1, 1024, 1024],
    compression: "gzip",
  };
  await (await file.createDataset("stack", stack)).write([49_999, 5, 1], [9]);
  await file.createDataset("long", { dtype: "float64", shape: [2e10], chunks: [4096] });
  await file.createDataset("wide", { dtype: "S100000", shape: [5000], chunks: [1] });
  await file.createDataset("raw", { ...stack, compression: undefined });
  await file.createDataset("tall", { dtype: "float64", shape: [4e6, 3000], chunks: null });
  const sources = [{ file: ".", path: "/stack", shape: stack.shape }];
  await file.createVirtualDataset("virtual", { dtype: "uint16", shape: stack.shape, sources });
  const group = await file.createGroup("many");
  await Promise.all(Array.from({ length: 1003 }, (_, i) => group.link(String(1000 + i), { soft: "/long" })));
  const { values, describe } = await viewing(path);
  expect(await values("stack", 49_999, 5, { first: 3 })).toEqual([0, 9, 0]);
  expect(await values("stack", { first: 50_000 }, 5, 1)).toMatch("cuts across 50,000 chunks");
  expect(await values("stack", { first: 50_000 }, 5, { first: 1024 })).toMatch("has 51,200,000 values");
  expect(await values("virtual", 49_999, 5, { first: 3 })).toEqual([0, 9, 0]);
  expect(await values("raw", { first: 2000 }, 5, 1)).toHaveLength(2000);
  expect(await values("tall", 7, { first: 3000 })).toHaveLength(3000);
  for (const view of [
    ["virtual", { first: 50_000 }, 5, 1],
    ["raw", { first: 20_000 }, { first: 1024 }, 1],
    ["tall", { first: 4e6 }, 7],
  ])
    expect(await values(...view), view[0]).toMatch("would take too long to read");
  expect(await values("long", { first: 2e10 })).toMatch("at most 5,000,000 can be shown");
  expect(await values("wide", { first: 5000 })).toMatch(/at most 256.* can be shown/);
  const { members, omitted } = await describe("many");
  expect([members.length, members[0].name, members.at(-1).name, omitted]).toEqual([1000, "1000", "2002", 3]);
});

test("only what is new of a curve is sent, unless its beginning has changed", async () => {
  const path = workspace()("run.h5");
  const rows = await (await writing(path)).createDataset("rows", ROWS);
  const { call } = await viewing(path);
  let known;
  const fetchRows = async (first) => {
    const { headers, bytes } = await call("values", { path: "rows", part: [{ first }], known });
    const { digest, continues } = JSON.parse(headers[VALUES_HEADER]);
    known = { length: 4 * first, digest };
    return [continues, bytes.length / 4];
  };
  await rows.append([1, 2, 3, 4, 5]);
  expect([await fetchRows(3), await fetchRows(3), await fetchRows(4)]).toEqual([
    [false, 3],
    [true, 0],
    [true, 1],
  ]);
  await rows.write([0], [9]);
  expect([await fetchRows(5), await fetchRows(2)]).toEqual([
    [false, 5],
    [false, 2],
  ]);
});

test.each([undefined, { count: 2, size: 4096 }])(
  "it follows a file with the stripes %j from rest through its writers to its replacement",
  async (stripes) => {
    const path = await makeFile(workspace()("run.h5"), { rows: ROWS }, { stripes });
    const { ask, describe, values } = await viewing(path);
    const versions = new Set();
    const expectNewVersion = async (isOpenForWriting) => {
      const state = await ask("state");
      expect([versions.has(state.version), state.isOpenForWriting]).toEqual([false, isOpenForWriting]);
      versions.add(state.version);
    };
    await expectNewVersion(false);
    expect(await ask("activity")).toEqual({ writers: [], writerCount: 0 });

    const file = await writing(path);
    const rows = await file.dataset("rows");
    const writer = {
      place: expect.stringContaining(`:${process.pid}`),
      changesPerSecond: expect.toSatisfy((n) => n > 0),
    };
    await expect
      .poll(() => rows.append([4]).then(() => ask("activity")), SLOW)
      .toMatchObject({ writers: [writer] });
    await expectNewVersion(true);
    const row = await rows.append([5]);
    await expectNewVersion(true);
    expect(await values("rows", row)).toEqual([5]);
    expect(await file.close()).toEqual({ flushed: true });
    await expectNewVersion(false);

    await makeFile(path, { other: { data: [1] } }, { stripes });
    await expectNewVersion(false);
    expect((await describe("/")).members).toEqual([{ name: "other" }]);
  },
);

test("watching a file at rest needs no lock, and tells when it is gone", async () => {
  const path = await makeFile(workspace()("run.h5"), { rows: ROWS });
  const { ask, call } = await viewing(path);
  const stockWriter = openSync(path, "r");
  onTestFinished(() => closeSync(stockWriter));
  // The file counts as changing for its first two seconds.
  await expect.poll(() => Date.now() - statSync(path).ctimeMs, SLOW).toBeGreaterThan(2100);
  await ask("state");
  expect(flock(stockWriter, "exclusive")).toBe(true);
  expect((await call("state")).status).toBe(200);
  renameSync(path, `${path}.old`);
  await expect(ask("state")).rejects.toThrow("has been moved or deleted");
});
