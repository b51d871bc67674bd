// The commands that work on HDF5 files. Each loads its code when it runs, so that the others start quickly.
import { type Command, InvalidArgumentError, Option } from "commander";
import { numberFrom } from "../number-option.ts";
import { examples, jobCount, oneMore } from "./arguments.ts";
import { addConcatCommand } from "./concat/command.ts";

const EXTERNAL_STORAGE = "trust the file to name other files that hold its values";
const UNITS = "kmgt";

function byteCount(text: string): number {
  const match = /^([1-9]\d*) ?(?:([kmgt])(?:ib)?|b)?$/i.exec(text);
  if (match) return Number(match[1]) * 1024 ** (match[2] ? UNITS.indexOf(match[2].toLowerCase()) + 1 : 0);
  throw new InvalidArgumentError(
    "Give a whole number of bytes, such as 4096, 64KiB or 32M (powers of 1024).",
  );
}

function numberList(text: string): number[] {
  if (/^\d+(,\d+)*$/.test(text)) return text.split(",").map(Number);
  throw new InvalidArgumentError("Give whole numbers with commas between them, such as 0,3,5.");
}

function chunkShape(text: string): number[] {
  const lengths = /^[[(]?\s*([1-9]\d*(?:\s*[,x]\s*[1-9]\d*)*),?\s*[\])]?$/.exec(text)?.[1];
  if (lengths) return lengths.split(/[,x]/).map(Number);
  throw new InvalidArgumentError(
    "Give a count of rows, such as 100, or a length for each axis, such as 1,256,256.",
  );
}

function nameOrId(text: string): string | number {
  return /^\d+$/.test(text) ? Number(text) : text;
}

function rowRange(text: string): [number | null, number | null] {
  const match = /^(-?\d+)?:(-?\d+)?$/.exec(text);
  if (match) return [match[1] ? Number(match[1]) : null, match[2] ? Number(match[2]) : null];
  throw new InvalidArgumentError("Give START:STOP as in Python, such as 10:20, :5 or -1:.");
}

function separator(text: string): string {
  const character = { tab: "\t", "\\t": "\t", space: " " }[text] ?? text;
  if (/^[^"#\r\n]$/.test(character)) return character;
  throw new InvalidArgumentError("Give one character, tab or space.");
}

function encodingName(text: string): string {
  try {
    return new TextDecoder(text).encoding;
  } catch {
    throw new InvalidArgumentError("Give a name such as utf-8, windows-1252, shift_jis or utf-16le.");
  }
}

function addStorageOptions(command: Command, heading: string): Command {
  return command
    .optionsGroup(heading)
    .option("--chunks <lengths>", "the chunk shape, such as 1,256,256, or a count of whole rows", chunkShape)
    .option(
      "--compression <name>",
      "gzip, szip, bzip2, lzf, blosc, blosc2, lz4, bitshuffle, zfp, zstd or none, or a filter's id",
      nameOrId,
    )
    .option("--compression-level <level>", "for gzip, bzip2, blosc, blosc2 and zstd", numberFrom(0))
    .option("--compression-options <numbers>", "the filter's parameters, as libhdf5 takes them", numberList)
    .option(
      "--scale-offset <decimals>",
      "round floats to so many decimal places, or 0 to pack integers",
      numberFrom(0),
    )
    .option("--shuffle", "group the values' bytes before compression")
    .option("--fletcher32", "add a checksum to each chunk")
    .hook("preAction", () => {
      if (command.getOptionValue("compression") === "none") command.setOptionValue("compression", null);
    });
}

export function addFileCommands(program: Command): void {
  program
    .command("ls")
    .description("list a file's tree, with shapes, types, stored sizes and attributes")
    .argument("<file[:/path]>", "an HDF5 file, or a group or dataset in one")
    .option("-d, --depth <levels>", "go down only so many levels; 1 lists the group's members", numberFrom(0))
    .option("--json", "print an array with one object for each entry")
    .addHelpText("after", examples("h5coord ls run.h5 --depth 1", "h5coord ls run.h5:/entry --json"))
    .action(async (location, options) => (await import("./ls.ts")).ls(location, options));

  program
    .command("view")
    .description("print a URL at which a browser shows the file while it is written")
    .argument("<file[:/path]>", "an HDF5 file, or the object in it to show first")
    .option("--port <port>", "on 127.0.0.1 (default: a free one)", numberFrom(1))
    .option("--proxy <url>", "where a proxy shows that port; {port} stands for its number")
    .addHelpText(
      "after",
      examples(
        "h5coord view run.h5",
        "h5coord view run.h5:/entry/frames --port 8123",
        "h5coord view run.h5 --proxy https://hub.example.org",
      ),
    )
    .action(async (location, options) => (await import("../view/view.ts")).view(location, options));

  const cp = program
    .command("cp")
    .description("copy an object, or a whole file, into a file that others may be writing")
    .argument("<source[:/path]>", "an HDF5 file, or an object in one")
    .argument(
      "<destination:/path>",
      "the copy's name, or its group if the path ends in /; the file is created if missing",
    )
    .option("--materialize", "turn virtual datasets and external links into real data")
    .option("--external-storage", EXTERNAL_STORAGE)
    .addHelpText(
      "after",
      examples(
        "h5coord cp day1.h5 all.h5:/day1",
        "h5coord cp day1.h5:/entry/gain all.h5:/gains/",
        "h5coord cp raw.h5 small.h5 --compression gzip --shuffle",
      ),
    )
    .action(async (source, destination, options) =>
      (await import("./cp.ts")).cp(source, destination, options),
    );
  addStorageOptions(cp, "Storage of the copied datasets (default: as in the source):");

  program
    .command("merge")
    .description("copy each source into a group of its own; run it again to add what is missing")
    .argument("<destination>", "a new file, or one that merge has made")
    .argument("<source...>", "HDF5 files")
    .option("--add", "add to a destination that merge has not made")
    .option("-j, --jobs <n>", "how many processes copy at once", jobCount, 1)
    .addHelpText(
      "after",
      examples("h5coord merge all.h5 runs/*.h5 --jobs 4", "h5coord merge all.h5 runs/*/out.h5"),
    )
    .action(async (destination, sources, options) =>
      (await import("./merge.ts")).merge(destination, sources, options),
    );

  addConcatCommand(program);

  program
    .command("backup")
    .description("write one moment of a file, which others may be writing, as a plain closed file")
    .argument("<file>", "an HDF5 file, plain or striped")
    .argument("<copy>", "a new file, or a folder to put it in")
    .addHelpText(
      "after",
      examples("h5coord backup run.h5 run-monday.h5", "h5coord backup run.h5 /mnt/archive/"),
    )
    .action(async (file, copy) => (await import("./backup.ts")).backup(file, copy));

  const append = program
    .command("append")
    .description("append rows to a dataset, from NumPy arrays or from a table in CSV, TSV or plain text")
    .argument("<file:/dataset>", "the file and the dataset are created if missing")
    .argument(
      "[data]",
      "a .npy file, several in a row, or a table with a row to a line (default: standard input)",
    )
    .optionsGroup("Tables, where the text leaves doubt:")
    .option("--header", "the first line names the columns")
    .option("--no-header", "the first line is a row")
    .option("--skip <lines>", "leave out so many lines at the start", numberFrom(0))
    .option("--separator <character>", "what stands between cells: a character, tab or space", separator)
    .option("--decimal-comma", "1,234 is a little more than one")
    .option("--text <column>", "make this column of a new table text; may be repeated", oneMore)
    .option("--encoding <name>", "such as windows-1252 (default: UTF-8, or UTF-16 by its mark)", encodingName)
    .addHelpText(
      "after",
      examples(
        "h5coord append run.h5:/frames batch.npy",
        "h5coord append run.h5:/samples samples.csv",
        "python3 acquire.py | h5coord append run.h5:/frames --compression bitshuffle",
        "echo 21.5 1013 | h5coord append run.h5:/weather",
      ),
    )
    .action(async (location, input, options) =>
      (await import("./append.ts")).append(location, input, options),
    );
  addStorageOptions(append, "Storage of a new dataset:");

  program
    .command("cat")
    .description("print a dataset's values, as tab-separated text, as CSV or as a NumPy array")
    .argument(
      "<file:/dataset[selection]>",
      "a dataset in an HDF5 file, and in brackets a selection as in NumPy",
    )
    .option("--npy", "write the .npy format")
    .addOption(new Option("--csv", "write CSV with a header").conflicts("npy"))
    .option("--rows <start:stop>", "only these rows, counted as in Python", rowRange)
    .option("-f, --follow", "go on to print new rows as they are added")
    .option("--external-storage", EXTERNAL_STORAGE)
    .addHelpText(
      "after",
      examples(
        "h5coord cat 'run.h5:/frames[0, ::2, [10, 20]]'",
        `h5coord cat 'run.h5:/samples["time"][-10:]' --follow`,
        "h5coord cat run.h5:/frames --npy > frames.npy",
      ),
    )
    .action(async (location, options) => (await import("./cat.ts")).cat(location, options));

  program
    .command("check")
    .description("verify structures and checksums, and that no two extents overlap; exit status 1 on a fault")
    .argument("<file>", "an HDF5 file")
    .addHelpText("after", examples("h5coord check run.h5"))
    .action(async (file) => (await import("./check.ts")).check(file));

  program
    .command("stripe")
    .description("turn a file that nobody has open into a striped set, in place")
    .argument("<file>", "an HDF5 file, plain or striped; it becomes the set's stub")
    .option("--count <n>", "the number of subfiles (default: 4)", numberFrom(1))
    .option("--size <bytes>", "the size of a stripe (default: 32MiB)", byteCount)
    .addHelpText("after", examples("h5coord stripe run.h5 --count 8 --size 1MiB"))
    .action(async (file, options) => (await import("./restripe.ts")).stripe(file, options));

  program
    .command("fuse")
    .description("join a striped set that nobody has open into a plain file")
    .argument("<file>", "the set's stub")
    .argument("<out>", "a new file; or the stub again, to replace the set")
    .addHelpText("after", examples("h5coord fuse run.h5 plain.h5"))
    .action(async (file, out) => (await import("./restripe.ts")).fuse(file, out));

  program
    .command("attr")
    .description("list, print, set or delete attributes, in a file that others may be writing")
    .argument("<file[:/path]>", "an HDF5 file, or a group or dataset in one")
    .argument("[name]", "the attribute (default: list them all)")
    .argument("[value]", "text, a number, true, false, or a list such as [1, 2]")
    .option("--dtype <dtype>", "such as string, float32 or uint16 (default: as before, or by the value)")
    .option("--delete", "delete the attribute")
    .addHelpText(
      "after",
      examples(
        "h5coord attr run.h5:/frames units counts",
        "h5coord attr run.h5:/frames units",
        "h5coord attr run.h5 version 1.10 --dtype string",
      ),
    )
    .action(async (location, name, value, options) =>
      (await import("./attr.ts")).attr(location, name, value, options),
    );

  program
    .command("mv")
    .description("rename or move an object within a file that others may be writing")
    .argument("<file:/from>", "a group, a dataset or a link")
    .argument("<file:/to>", "its new path, or its new group if the path ends in /")
    .addHelpText(
      "after",
      examples("h5coord mv run.h5:/frames run.h5:/entry/raw", "h5coord mv run.h5:/gain run.h5:/old/"),
    )
    .action(async (from, to) => (await import("./mv.ts")).mv(from, to));

  program
    .command("rm")
    .description(
      "delete an object from a file that others may be writing, or a striped file with all its parts",
    )
    .argument(
      "<file[:/path]>",
      "a dataset, a link, or a group with all in it; without a path, a striped file",
    )
    .addHelpText("after", examples("h5coord rm run.h5:/entry/dark", "h5coord rm striped.h5"))
    .action(async (location) => (await import("./rm.ts")).rm(location));

  program
    .command("compact")
    .description("give a file's unused space back, in place; nobody may have the file open")
    .argument("<file>", "an HDF5 file, plain or striped")
    .addHelpText("after", examples("h5coord compact run.h5"))
    .action(async (file) => (await import("./compact/compact.ts")).compact(file));
}
