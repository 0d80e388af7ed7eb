/** A file of the installed package. This module lies two folders down, in `src` as in `dist`. */
export function packageFile(path: string): URL {
  return new URL(`../../${path}`, import.meta.url);
}
