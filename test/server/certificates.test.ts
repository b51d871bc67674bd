import { execFileSync } from "node:child_process";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clientOf, refusal, SLOW, startServer } from "../services/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { runCli, startServe } from "../support/serve.ts";

function certificateFor(name) {
  const [tlsCert, tlsKey] = ["cert.pem", "key.pem"].map((file) => join(scratchFolder(), file));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext subjectAltName=${name}`;
  execFileSync("openssl", [...request.split(" "), "-out", tlsCert, "-keyout", tlsKey], { stdio: "ignore" });
  return { tlsCert, tlsKey };
}

const trusting = ({ tlsCert }) => ({ ca: readFileSync(tlsCert, "utf8") });

test("serve advertises only a name that its certificate has", async () => {
  const named = certificateFor("DNS:*.cluster.test");
  for (const { lacking, ...options } of [
    { lacking: "127.0.0.1" },
    { host: "0.0.0.0", lacking: hostname() },
    { advertise: "wss://head.other.test:1", lacking: "head.other.test" },
    { advertise: "wss://[::1]:1", lacking: "::1" },
  ]) {
    await expect(startServer({ ...named, ...options })).rejects.toMatchObject(
      refusal("INVALID_ARGUMENT", `is for DNS:*.cluster.test and not for ${lacking}.`),
    );
  }
  const advertise = "wss://head.cluster.test:1";
  expect((await startServer({ ...named, advertise })).url).toBe(advertise);
  expect((await startServer(certificateFor("DNS:localhost"))).url).toMatch(/^wss:\/\/localhost:/);
});

test("SIGHUP reloads the certificate, keeps clients and their locks, and survives a bad one", async () => {
  const [old, renewed] = [certificateFor("IP:127.0.0.1"), certificateFor("IP:127.0.0.1")];
  const server = await startServe({ args: ["--tls-cert", old.tlsCert, "--tls-key", old.tlsKey] });
  const trustingOld = trusting(old);
  const lock = await (await clientOf(server, "holder", trustingOld)).lock("x", { leaseMs: 60_000 });
  const reload = async ({ tlsCert, tlsKey }, logged) => {
    copyFileSync(tlsCert, old.tlsCert);
    copyFileSync(tlsKey, old.tlsKey);
    process.kill(server.pid, "SIGHUP");
    await expect.poll(server.log, SLOW).toContain(logged);
  };
  await reload(renewed, "certificate reloaded");
  await expect(clientOf(server, "stale", trustingOld)).rejects.toMatchObject(
    refusal("UNREACHABLE", "H5COORD_CA"),
  );
  await reload(certificateFor("DNS:other.test"), "not for 127.0.0.1");
  const half = certificateFor("IP:127.0.0.1");
  writeFileSync(half.tlsKey, "");
  await reload(half, "one is empty");
  expect(await (await clientOf(server, "new", trusting(renewed))).tryLock("x")).toBeNull();
  expect(await lock.isHeld()).toBe(true);
  const { stderr } = await runCli(["status"], { env: server.env });
  expect(stderr).toMatch(/No secure connection.*H5COORD_CA/);
  expect(stderr).not.toContain("Start it");
});

test("SIGHUP leaves a serve with no certificate running", async () => {
  const server = await startServe();
  process.kill(server.pid, "SIGHUP");
  await expect.poll(server.log, SLOW).toContain("no certificate to reload");
  expect(await server.stop()).toMatchObject({ status: 0 });
});
