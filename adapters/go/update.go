package edgesession

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf16"
)

const (
	maxUpdateBytes = 64 * 1024
	maxNameBytes   = 256
)

// update is all that a response changes. A nil value in changes removes its attribute.
type update struct {
	logout, rotate, remember, revokeOthers bool
	login                                  *login
	timeout                                int64
	changes                                map[string]json.RawMessage
	edits                                  []edit
}

type login struct {
	User  string   `json:"user"`
	Roles []string `json:"roles"`
}

// edit is an increment, an append or a merge.
type edit struct {
	member, name string
	operand      json.RawMessage
}

func (u update) clone() update {
	u.changes, u.edits = maps.Clone(u.changes), slices.Clone(u.edits)
	return u
}

func (u *update) set(name string, value json.RawMessage) {
	if u.changes == nil {
		u.changes = map[string]json.RawMessage{}
	}
	u.changes[name] = value
	u.edits = slices.DeleteFunc(u.edits, func(e edit) bool { return e.name == name })
}

// header is the value of Edge-Session-Update, which is empty if nothing has changed.
// The edge refuses to overwrite an omitted attribute unless the update also removes it.
func (u update) header(omitted map[string]bool) (string, error) {
	type object struct {
		Logout   bool                       `json:"logout,omitempty"`
		Login    *login                     `json:"login,omitempty"`
		Rotate   bool                       `json:"rotate,omitempty"`
		Remove   []string                   `json:"remove,omitempty"`
		Set      map[string]json.RawMessage `json:"set,omitempty"`
		Remember bool                       `json:"remember,omitempty"`
		Timeout  int64                      `json:"timeout,omitempty"`
		Revoke   string                     `json:"revoke,omitempty"`
	}
	first := object{Logout: u.logout, Login: u.login, Rotate: u.rotate && u.login == nil, Set: map[string]json.RawMessage{}}
	for name, value := range u.changes {
		if value == nil || omitted[name] {
			first.Remove = append(first.Remove, name)
		}
		if value != nil {
			first.Set[name] = value
		}
	}
	slices.Sort(first.Remove)
	objects := []any{first}
	for _, e := range u.edits {
		objects = append(objects, map[string]map[string]json.RawMessage{e.member: {e.name: e.operand}})
	}
	// These need a session to act on, which an edit may be the first to make.
	last := object{Remember: u.remember, Timeout: u.timeout}
	if u.revokeOthers {
		last.Revoke = "others"
	}

	var texts []string
	for _, one := range append(objects, last) {
		text, err := marshal(one)
		if err != nil {
			return "", err
		}
		if string(text) != "{}" {
			texts = append(texts, toASCII(text))
		}
	}
	header := strings.Join(texts, ",")
	if len(header) > maxUpdateBytes {
		return "", fmt.Errorf("%w: the update would have %d bytes, and the limit is %d", ErrUnstorable, len(header), maxUpdateBytes)
	}
	return header, nil
}

// apply does what the edge will do to the stored value, which is nil if there is none.
func (e edit) apply(stored json.RawMessage) (json.RawMessage, error) {
	value := decode(stored)
	switch operand := decode(e.operand).(type) {
	case json.Number:
		if value == nil {
			return e.operand, nil
		}
		if number, ok := value.(json.Number); ok {
			return marshal(add(number, operand))
		}
	case []any:
		if list, ok := value.([]any); ok || value == nil {
			return marshal(append(append([]any{}, list...), operand...))
		}
	case map[string]any:
		if members, ok := value.(map[string]any); e.member == "merge" && (ok || value == nil) {
			return marshal(mergePatch(members, operand))
		}
	}
	return nil, fmt.Errorf("%w: %s does not apply to the value of %q", ErrUnstorable, e.member, e.name)
}

func add(a, b json.Number) any {
	if x, err := a.Int64(); err == nil {
		if y, err := b.Int64(); err == nil {
			return x + y
		}
	}
	// A number that is too large comes back as an infinity, which marshal refuses.
	x, _ := a.Float64()
	y, _ := b.Float64()
	return x + y
}

func mergePatch(members, patch map[string]any) map[string]any {
	if members == nil {
		members = map[string]any{}
	}
	for name, change := range patch {
		switch change := change.(type) {
		case nil:
			delete(members, name)
		case map[string]any:
			inner, _ := members[name].(map[string]any)
			members[name] = mergePatch(inner, change)
		default:
			members[name] = change
		}
	}
	return members
}

func checkName(name string) error {
	if name == "" || len(name) > maxNameBytes {
		return fmt.Errorf("%w: an attribute's name must have 1 to %d bytes", ErrUnstorable, maxNameBytes)
	}
	if isHidden(name) || name == "PRINCIPAL_NAME_INDEX_NAME" || hasPrefix(name, "edge.", "SPRING_SECURITY_", "org.springframework.") {
		return fmt.Errorf("%w: the name %q is reserved", ErrUnstorable, name)
	}
	return nil
}

// nullPrefix starts the marker by which the other adapters tell a stored null from an absent attribute.
const nullPrefix = "_null."

// isHidden tells the adapters' own records, which no app sees.
func isHidden(name string) bool { return hasPrefix(name, nullPrefix, "_adapter.") }

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// marshal leaves out the escapes for HTML, which would make markup six times as long.
func marshal(value any) (json.RawMessage, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnstorable, err)
	}
	return bytes.TrimSpace(text.Bytes()), nil
}

// decode takes valid JSON, or nil for an absent value. It keeps all of a number's digits.
func decode(text json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

func isSameJSON(a, b json.RawMessage) bool { return reflect.DeepEqual(decode(a), decode(b)) }

// toASCII escapes U+007F, which no header may hold, and all above it, which proxies may misread.
func toASCII(text []byte) string {
	var ascii strings.Builder
	for _, unit := range utf16.Encode(bytes.Runes(text)) {
		if unit < 0x7f {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return ascii.String()
}
