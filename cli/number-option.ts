import { InvalidArgumentError } from "commander";

/** Parses an option's value. It takes 100,000 and 100_000 too. */
export function numberFrom(least: number, whole = true): (text: string) => number {
  return (text) => {
    const value = Number(text.replaceAll(/[_,](?=\d{3})/g, "").trim() || Number.NaN);
    if (value >= least && (whole ? Number.isSafeInteger(value) : Number.isFinite(value))) return value;
    throw new InvalidArgumentError(`Give a ${whole ? "whole " : ""}number from ${least} up.`);
  };
}
