import { expect, test } from "vitest";
import { memoryFile } from "../support/memory-file.ts";

const moment = new Date("2024-05-17T09:30:00.250Z");

async function roundTrip(dtype, data) {
  const { file } = await memoryFile();
  return (await (await file.createDataset("a", { dtype, data })).read()).data;
}

test("a Date needs no dtype, in datasets, rows and attributes", async () => {
  const { file } = await memoryFile();
  const log = await file.createDataset("log", { data: [{ at: moment, n: 1 }], attrs: { begun: moment } });
  expect(log.dtype).toEqual({ fields: { at: "datetime64[ms]", n: "float64" } });
  expect((await log.read(null, { fields: "at" })).data).toEqual([moment]);
  expect(await log.attrs.get("begun")).toEqual(moment);
});

test("fine units and durations read as their counts, also into an array of the caller's", async () => {
  const { file } = await memoryFile();
  const count = BigInt(moment.getTime()) * 1_000_000n;
  for (const dtype of ["datetime64[ns]", ">M8[ns]"]) {
    const times = await file.createDataset(dtype, { dtype, data: [moment, count + 1n, new Date(NaN)] });
    const out = new BigInt64Array(3);
    await times.read(null, { out });
    expect([...out]).toEqual([count, count + 1n, -(2n ** 63n)]);
  }
  expect(await roundTrip("timedelta64[s]", [90, -1n])).toEqual(BigInt64Array.of(90n, -1n));
});

test("text is ISO 8601, and in UTC unless it says otherwise", async () => {
  const texts = ["2024-05-17T09:30:00.25", "2024-05-17 11:30:00.250+02:00", "0044-03", "NaT"];
  const dates = [moment, moment, new Date("0044-03-01"), new Date(NaN)];
  expect(await roundTrip("datetime64[ms]", texts)).toEqual(dates);
});

test.each([
  ["datetime64[s]", moment, "VALUE_OUT_OF_RANGE"],
  ["datetime64[M]", "2024-05-17", "VALUE_OUT_OF_RANGE"],
  ["datetime64[Y]", "2024-05", "VALUE_OUT_OF_RANGE"],
  ["datetime64[ms]", "2024-05-17T09:30:00.0001", "VALUE_OUT_OF_RANGE"],
  ["datetime64[ns]", new Date("2263-01-01"), "VALUE_OUT_OF_RANGE"],
  ["datetime64[s]", 2n ** 63n, "VALUE_OUT_OF_RANGE"],
  ["datetime64[s]", 1_715_938_200_000, "TYPE_MISMATCH"],
  ["datetime64[D]", "2023-02-29", "TYPE_MISMATCH"],
  ["datetime64[D]", "05/17/2024", "TYPE_MISMATCH"],
  ["timedelta64[s]", moment, "TYPE_MISMATCH"],
  ["timedelta64[s]", 1.5, "TYPE_MISMATCH"],
  ["int64", moment, "TYPE_MISMATCH"],
  ["datetime64", moment, "INVALID_ARGUMENT"],
  // It is stored, and no Date can show it.
  ["datetime64[Y]", 300_000n, "UNSUPPORTED"],
])("%s refuses %o", async (dtype, value, code) => {
  await expect(roundTrip(dtype, [value])).rejects.toMatchObject({ code });
});
