export { checkOptions, checkWaitOptions, type OptionTypes } from "../../shared/options.ts";
