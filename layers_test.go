package bss_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const modulePath = "github.com/bss/bss"

// layers lists the package trees from the top down, as docs/development.md does. A package belongs
// to the longest matching path, and may import only from its own layer and those below.
var layers = [][]string{
	{"cmd", "bench", "internal/release"},
	{"."},
	{"room"},
	{"internal/job"},
	{"internal/pipeline"},
	{"internal/eeg"},
	{"internal/separator"},
	{"internal/analysis"},
	{"audio", "internal/format", "whiten", "nlpca", "lmser", "metrics", "samples"},
	{"internal/dsp", "internal/linalg", "internal/eeg/montage", "internal/sidecar"},
	{"series", "option", "internal"},
}

// testSupportPackages are imported only by tests, and may use any layer.
var testSupportPackages = []string{"readfault", "rapidseed"}

func findLayer(directory string) int {
	for ; ; directory = path.Dir(directory) {
		if i := slices.IndexFunc(layers, func(trees []string) bool { return slices.Contains(trees, directory) }); i >= 0 {
			return i
		}
	}
}

// visitSourceFiles calls visit for every Go file of the product, with its directory.
func visitSourceFiles(t *testing.T, visit func(directory string, file *ast.File)) {
	t.Helper()
	err := filepath.WalkDir(".", func(name string, _ fs.DirEntry, err error) error {
		directory := filepath.ToSlash(filepath.Dir(name))
		isTestCode := strings.HasSuffix(name, "_test.go") || strings.HasSuffix(directory, "test") || slices.Contains(testSupportPackages, path.Base(directory))
		if err != nil || filepath.Ext(name) != ".go" || isTestCode {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err == nil {
			visit(directory, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// listModuleImports returns the directories of the packages of this module that file imports.
func listModuleImports(t *testing.T, file *ast.File) (directories []string) {
	for _, spec := range file.Imports {
		importPath, err := strconv.Unquote(spec.Path.Value)
		if err != nil {
			t.Fatal(err)
		}
		if suffix, found := strings.CutPrefix(importPath, modulePath); found {
			directories = append(directories, path.Join(".", suffix))
		}
	}
	return directories
}

func TestImportsPointDownTheLayers(t *testing.T) {
	importCount := 0
	visitSourceFiles(t, func(directory string, file *ast.File) {
		for _, imported := range listModuleImports(t, file) {
			if importCount++; findLayer(imported) < findLayer(directory) {
				t.Errorf("%s imports %s, which is in a higher layer", directory, imported)
			}
		}
	})
	if importCount == 0 {
		t.Error("no import was checked")
	}
}

// An internal name in an exported declaration would hide part of the API from go doc.
func TestPublicDeclarationsNameNoInternalPackage(t *testing.T) {
	visitSourceFiles(t, func(directory string, file *ast.File) {
		if strings.HasPrefix(directory, "internal") || file.Name.Name == "main" {
			return
		}
		imports := listModuleImports(t, file)
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.BlockStmt:
				return false
			case *ast.FuncDecl:
				return node.Recv == nil || isExportedReceiver(node.Recv.List[0].Type)
			case *ast.SelectorExpr:
				qualifier, isName := node.X.(*ast.Ident)
				if isName && slices.ContainsFunc(imports, func(d string) bool { return strings.HasPrefix(d, "internal/") && path.Base(d) == qualifier.Name }) {
					t.Errorf("package %s exposes %s.%s", file.Name.Name, qualifier.Name, node.Sel.Name)
				}
			}
			return true
		})
	})
}

func isExportedReceiver(receiver ast.Expr) bool {
	for node := range ast.Preorder(receiver) {
		if name, isName := node.(*ast.Ident); isName {
			return name.IsExported()
		}
	}
	return false
}
