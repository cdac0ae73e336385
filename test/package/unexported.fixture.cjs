// Prints the types that an entry point's signatures name, and that no entry point exports. Runs where TypeScript 5 is
// installed, for its compiler API. Bases of exported types and parts of unions can be had through those, and do not count.
const ts = require('typescript')

const entries = ['index', 'testing/index', 'otel/index', 'protocol']
const files = entries.map((entry) => `${process.cwd()}/node_modules/odradek/dist/cjs/${entry}.d.ts`)
const program = ts.createProgram(files, { module: ts.ModuleKind.Node16, noLib: true, types: [] })
const checker = program.getTypeChecker()
const resolve = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)
const exportsOf = (file) => checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))
const exported = new Set(files.flatMap(exportsOf).map(resolve))
const isOurs = (node) => node.getSourceFile().fileName.includes('/odradek/dist/')

// The protocol's declarations are typed by the schema language, which is no API. The adapter has kafkajs's names.
const reached = new Set(files.slice(0, -1).flatMap(exportsOf).map(resolve))
const missing = new Set()

function visit(node, owner, inMember) {
  if (ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier) return
  const name = ts.isTypeReferenceNode(node) ? node.typeName : ts.isExpressionWithTypeArguments(node) && node.expression
  const found = name && checker.getSymbolAtLocation(name)
  const symbol = found && resolve(found)
  const [declaration] = symbol?.declarations ?? []
  if (declaration && isOurs(declaration) && !ts.isTypeParameterDeclaration(declaration) && !exported.has(symbol)) {
    reached.add(symbol)
    const file = declaration.getSourceFile().fileName.split('/cjs/')[1]
    if (inMember) missing.add(`${symbol.name} of ${file}, in ${owner}`)
  }
  const member = inMember || ts.isClassElement(node) || ts.isTypeElement(node) || ts.isFunctionLike(node)
  ts.forEachChild(node, (child) => visit(child, owner, member))
}

for (const symbol of reached)
  for (const declaration of symbol.declarations ?? []) visit(declaration, symbol.name, false)
for (const line of missing) console.log(line)
