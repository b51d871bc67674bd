// The definition of `h5coord concat`.
import type { Command } from "commander";
import { examples, jobCount, oneMore } from "../arguments.ts";

export function addConcatCommand(program: Command): void {
  program
    .command("concat")
    .description("join the rows of files that have the same datasets; run it again to add what is missing")
    .argument("<destination>", "a new file, or one that concat has made")
    .argument("<source...>", "HDF5 or netCDF-4 files, in the order of their rows")
    .option("-j, --jobs <n>", "how many threads compress chunks that are cut anew (default: 4)", jobCount)
    .optionsGroup("Direction:")
    .option("--dimension <name>", "join along this dimension, or the axis of this number", oneMore)
    .option("--stack", "give each dataset a new first axis, with one row for each source")
    .option("--new-dimension <name>", 'what netCDF calls that axis (default: "source")')
    .optionsGroup("Datasets (each takes a dataset or a group, and may be repeated):")
    .option("--only <path>", "take only this, and the coordinates that it needs", oneMore)
    .option("--exclude <path>", "leave this out", oneMore)
    .option("--once <path>", "keep this once, as it is the same in all sources", oneMore)
    .option(
      "--per-source <path>",
      "stack this, such as a scalar that differs, while the rest is joined",
      oneMore,
    )
    .optionsGroup("Attributes:")
    .option(
      "--ignore-attribute <name>",
      "let it differ, and keep the first source's; may be repeated",
      oneMore,
    )
    .addHelpText(
      "after",
      examples(
        "h5coord concat all.h5 tasks/*.h5",
        "h5coord concat all.h5 tasks/*.h5 --once wavelength --per-source seed",
        "h5coord concat year.nc 2024-*.nc --dimension time",
        "h5coord concat ensemble.nc member-*.nc --stack --new-dimension member",
      ),
    )
    .action(async (destination, sources, options) =>
      (await import("./concat.ts")).concat(destination, sources, options),
    );
}
