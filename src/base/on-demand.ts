const source = Symbol("source");

/**
 * Returns a function that adds these members to an object, each as a getter of the same member of
 * another. Unlike a class's getters they survive `{ ...object }`. And unlike getters in an object
 * literal, which V8 puts in its old generation, they do not keep short-lived data alive.
 */
export function onDemand<S, K extends keyof S & string>(
  names: readonly K[],
): <T extends object>(object: T, from: S) => T & Readonly<Pick<S, K>> {
  const getters = names.map((name): [K, PropertyDescriptor] => [
    name,
    {
      enumerable: true,
      configurable: true,
      get(this: { [source]: S }) {
        return this[source][name];
      },
      set(this: object, value: unknown) {
        Object.defineProperty(this, name, { value, writable: true });
      },
    },
  ]);
  return (object, from) => {
    Object.defineProperty(object, source, { value: from });
    for (const [name, getter] of getters) Object.defineProperty(object, name, getter);
    return object as never;
  };
}
