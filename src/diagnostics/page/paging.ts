import type { Paged } from "./model.ts";

export function pageOf<T>(
  all: readonly T[],
  { asked, pageSize }: { asked: string | undefined; pageSize: number },
): Paged<T> {
  const total = all.length;
  const page = Math.max(1, Math.min(Math.trunc(Number(asked)) || 1, Math.ceil(total / pageSize)));
  return { items: all.slice((page - 1) * pageSize, page * pageSize), page, pageSize, total };
}
