package admin

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// A schemaSet turns Go types into OpenAPI's schemas, with their comments for descriptions.
type schemaSet struct {
	t *testing.T
	// comments is by "package.Type" and "package.Type.Field", and constants by the former.
	comments  map[string]string
	constants map[string][]string
	schemas   map[string]object
	types     map[string]reflect.Type
}

func newSchemaSet(t *testing.T, packages ...string) *schemaSet {
	s := &schemaSet{t, map[string]string{}, map[string][]string{}, map[string]object{}, map[string]reflect.Type{}}
	for _, pkg := range packages {
		files, _ := filepath.Glob(filepath.Join("..", pkg, "*.go")) // the pattern is sound
		for _, path := range files {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			for _, declaration := range file.Decls {
				if general, is := declaration.(*ast.GenDecl); is {
					s.note(pkg+".", general)
				}
			}
		}
	}
	return s
}

func (s *schemaSet) note(pkg string, declaration *ast.GenDecl) {
	for _, spec := range declaration.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			s.comments[pkg+spec.Name.Name] = declaration.Doc.Text()
			if structure, is := spec.Type.(*ast.StructType); is {
				for _, field := range structure.Fields.List {
					for _, name := range field.Names {
						s.comments[pkg+spec.Name.Name+"."+name.Name] = field.Doc.Text()
					}
				}
			}
		case *ast.ValueSpec:
			if kind, named := spec.Type.(*ast.Ident); named && declaration.Tok == token.CONST {
				if literal, is := spec.Values[0].(*ast.BasicLit); is && literal.Kind == token.STRING {
					value, _ := strconv.Unquote(literal.Value) // it has been parsed
					s.constants[pkg+kind.Name] = append(s.constants[pkg+kind.Name], value)
				}
			}
		}
	}
}

var (
	docLink    = regexp.MustCompile(`\[(?:[a-z]+\.)?([A-Z][\w.]*)\]`)
	forClients = strings.NewReplacer(" nil", " null", " Its JSON form is stored.", "", "[Any]", "*")
)

func (s *schemaSet) describe(schema object, key string) object {
	if text := strings.Join(strings.Fields(s.comments[key]), " "); text != "" {
		schema["description"] = docLink.ReplaceAllString(forClients.Replace(text), "$1")
	}
	return schema
}

// of returns the schema of a type. What a client sends has no required fields, since the node gives each a default or a refusal.
func (s *schemaSet) of(t reflect.Type, sent bool) object {
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem(), sent)
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Int32:
		return object{"type": "integer", "format": "int32"}
	case reflect.Int, reflect.Int64, reflect.Uint32, reflect.Uint64:
		return object{"type": "integer", "format": "int64"}
	case reflect.Float64:
		return object{"type": "number", "format": "double"}
	case reflect.String:
		if values := s.constants[t.String()]; values != nil {
			return object{"type": "string", "enum": values}
		}
		return object{"type": "string"}
	case reflect.Interface:
		return object{}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem(), sent)}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return object{"type": "string", "contentEncoding": "base64"}
		}
		return object{"type": "array", "items": s.of(t.Elem(), sent)}
	case reflect.Struct:
		s.define(t, sent)
		return object{"$ref": "#/components/schemas/" + t.Name()}
	}
	s.t.Fatalf("%v has no schema", t)
	return nil
}

func (s *schemaSet) define(t reflect.Type, sent bool) {
	if known := s.types[t.Name()]; known != nil && known != t {
		s.t.Fatalf("%v and %v need different names", known, t)
	} else if known != nil && !sent {
		return
	}
	s.types[t.Name()] = t
	properties, required := object{}, []string{}
	for _, field := range jsonFields(t) {
		schema, omitted := s.of(field.Type, sent), strings.Contains(field.Tag.Get("json"), ",omit")
		if field.Type.Kind() == reflect.Pointer && !omitted {
			schema = object{"anyOf": []object{schema, {"type": "null"}}}
		}
		if properties[parameterName(field)] = s.describe(schema, commentKey(t, field)); !omitted && !sent {
			required = append(required, parameterName(field))
		}
	}
	if s.schemas[t.Name()] = s.describe(object{"type": "object", "properties": properties}, t.String()); len(required) > 0 {
		s.schemas[t.Name()]["required"] = required
	}
}

func jsonFields(t reflect.Type) (fields []reflect.StructField) {
	for _, field := range reflect.VisibleFields(t) {
		if field.IsExported() && !field.Anonymous && parameterName(field) != "-" {
			fields = append(fields, field)
		}
	}
	return fields
}

// commentKey finds the struct that declares a field, which may be embedded.
func commentKey(t reflect.Type, field reflect.StructField) string {
	if depth := len(field.Index); depth > 1 {
		t = t.FieldByIndex(field.Index[:depth-1]).Type
	}
	return t.String() + "." + field.Name
}
