import type { Command } from "commander";
import { jobCount } from "./file-commands/arguments.ts";
import { numberFrom } from "./number-option.ts";

/** 1 means that a seed has failed. */
const STATUS_CANNOT_RUN = 2;

export function addSimulateCommand(program: Command): void {
  program
    .command("simulate")
    .description("test a workload against crashes and other faults, on a simulated disk, network and clock")
    .argument(
      "[workload]",
      "a JavaScript module that exports { name, run(world) } (default: h5coord's scenarios)",
    )
    .option("--seeds <count>", "how many seeds to run (default: 1000, or 1 with --seed)", numberFrom(1))
    .option("--seed <n>", "the seed to run, or the first of several (default: 0)", numberFrom(0))
    .option("--minutes <time>", "stop after this long", numberFrom(0, false))
    .option("--jobs <count>", "how many processes share the seeds", jobCount, 1)
    .option("--failures <count>", "stop after this many failed seeds", numberFrom(1), 1)
    .option("--report <file>", "draw the first failed seed, or else the first seed, as an HTML timeline")
    .option("--trace", "print that seed's whole trace, with every message and disk call")
    .option("--faults <list>", "these faults and no others, as a failure prints them")
    .option("--no-shrink", "show a failed seed with all its faults")
    .option(
      "--timeout <seconds>",
      "give up on a workload that computes this long without waiting",
      numberFrom(1),
      30,
    )
    .option("--scenario <name>", "run one of h5coord's own scenarios")
    .option("--list", "list those scenarios")
    .addHelpText(
      "after",
      `
A seed always gives the same run. The exit status is 1 if a seed fails, and 2 if the workload cannot be run.

Example:
  h5coord simulate counter.mjs --seeds 500 --jobs 4 --report report.html`,
    )
    .exitOverride(({ exitCode }) => process.exit(exitCode && STATUS_CANNOT_RUN))
    .action(async (workload, options) => {
      const { simulateCommand } = await import("../simulations/command/main.ts");
      await simulateCommand(workload, options).catch((error: unknown) => {
        process.exitCode = STATUS_CANNOT_RUN;
        throw error;
      });
    });
}
