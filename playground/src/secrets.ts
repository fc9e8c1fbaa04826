import { isMap, isSeq, parseDocument, type Document } from "yaml";

const SECRET_KINDS: unknown[] = ["Secret", "SecretList"];

/** The text without its Secrets, and how many there were. A document that may hide one goes whole. */
export function withoutSecrets(text: string): { text: string; removed: number } {
  let removed = 0;
  const documents = text.split(/^(?=---(?:\s|#|$))/m).map((source) => {
    if (!source.includes("Secret")) return source;
    const document = parseDocument(source, { uniqueKeys: false });
    const before = removed;
    const isKept = (node: unknown): boolean => {
      const keeps = !isSecret(node, document);
      removed += Number(!keeps);
      const items = isMap(node) && keeps ? node.get("items") : undefined;
      if (isSeq(items)) items.items = items.items.filter(isKept);
      return keeps;
    };
    try {
      if (document.errors.length === 0)
        return !isKept(document.contents) ? "" : removed === before ? source : document.toString();
    } catch {
      // An alias that leads nowhere.
    }
    removed += 1;
    return "";
  });
  return { text: documents.join(""), removed };
}

/** Through aliases and merge keys, and whichever of two `kind` keys comes last. */
function isSecret(node: unknown, document: Document): boolean {
  if (!isMap(node)) return false;
  const { kind, "<<": merged } = node.toJS(document) as { kind?: unknown; "<<"?: unknown };
  return SECRET_KINDS.includes(kind) || JSON.stringify(merged ?? "").includes('"Secret"');
}
