// Amounts, times and places, as people read them.

const BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL = ["M", "G", "T"];
const TWO_PLACES = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

/**
 * Reads a quantity as the server writes it: whole, in thousandths, or with a binary or decimal suffix.
 * @param {string | undefined} quantity
 */
export function parse(quantity = "0") {
  const number = Number.parseFloat(quantity);
  if (quantity.endsWith("m")) return number / 1000;
  if (quantity.endsWith("i")) return number * 1024 ** BINARY.indexOf(quantity.slice(-2));
  const decimal = DECIMAL.indexOf(quantity.slice(-1));
  return decimal < 0 ? number : number * 1000 ** (decimal + 2);
}

/** @param {string} resource */
export function isBytes(resource) {
  return resource === "memory" || resource === "ephemeral-storage" || resource.startsWith("hugepages-");
}

/**
 * `1.5Ti` or `12.25`.
 * @param {string} resource
 * @param {number} value
 */
export function amount(resource, value) {
  const power = isBytes(resource) && value >= 1 ? Math.min(6, Math.floor(Math.log2(value) / 10)) : 0;
  return TWO_PLACES.format(value / 1024 ** power) + BINARY[power];
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/**
 * `1 task` or `2 tasks`.
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${TWO_PLACES.format(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * `gpu-east`, or `gpu-east/h100` for any but the default partition.
 * @param {string} cluster
 * @param {string} partition
 */
export function place(cluster, partition) {
  return partition === "default" ? cluster : `${cluster}/${partition}`;
}

/**
 * The resource to show: the one asked for, or else the one that is usually scarcest.
 * @param {string[]} resources
 * @param {string | null} wanted
 */
export function pickResource(resources, wanted) {
  const choices = [resources.find((name) => name === wanted), resources.find((name) => name.endsWith("gpu"))];
  return choices.find(Boolean) ?? resources[0] ?? "cpu";
}
