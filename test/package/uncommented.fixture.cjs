// Prints the public names that an editor would show no comment for: exports, the members of classes, and options.
// Runs where TypeScript 5 is installed, for its compiler API.
const ts = require('typescript')

const entries = ['index', 'testing/index', 'otel/index']
const files = entries.map((entry) => `${process.cwd()}/node_modules/odradek/dist/cjs/${entry}.d.ts`)
const program = ts.createProgram(files, { module: ts.ModuleKind.Node16, lib: ['lib.es2022.d.ts'], types: [] })
const checker = program.getTypeChecker()
const resolve = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)
const exportsOf = (file) => checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))
const missing = new Set()

function check(symbol, name) {
  const [declaration] = symbol.declarations ?? []
  const file = declaration?.getSourceFile().fileName.split('/dist/cjs/')[1]
  if (!file || ts.getCombinedModifierFlags(declaration) & ts.ModifierFlags.NonPublicAccessibilityModifier) return
  if (symbol.getDocumentationComment(checker).length === 0) missing.add(`${file}: ${name}`)
}

for (const symbol of files.flatMap(exportsOf).map(resolve)) {
  check(symbol, symbol.name)
  if (!(symbol.flags & ts.SymbolFlags.Class || symbol.name.endsWith('Options'))) continue
  for (const member of checker.getDeclaredTypeOfSymbol(symbol).getProperties()) {
    if (/^\w/.test(member.name) && !member.name.startsWith('__')) check(member, `.${member.name}`)
  }
}
for (const line of missing) console.log(line)
