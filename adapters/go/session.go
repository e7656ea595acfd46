package edgesession

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const maxTimeout = 10 * 365 * 24 * time.Hour

// Details are the members of Edge-Session beside the user and the attributes. Times are epoch milliseconds, or 0.
type Details struct {
	Created         int64          `json:"created"`
	AuthenticatedAt int64          `json:"authenticated_at"`
	Bound           bool           `json:"bound"`
	Expires         int64          `json:"expires"`
	RolesTruncated  bool           `json:"roles_truncated"`
	Claims          map[string]any `json:"claims"`
	// CSRF is Spring's token, if the edge offers it.
	CSRF struct{ Header, Parameter, Token string } `json:"csrf"`
}

// Session is one request's session. It is safe for concurrent use.
//
// Changes travel in the response's head, so a method that changes the session fails once the handler has written or
// flushed anything. An attribute that did not fit in the request's header is fetched when it is first needed.
type Session struct {
	mutex           sync.Mutex
	sent            edgeContext
	handle, user    string
	roles           []string
	isAuthenticated bool
	data            map[string]json.RawMessage
	// omitted are the attributes that the header left out.
	omitted map[string]bool
	// missing are stored, but not in data: either not fetched yet, or without a JSON form.
	missing map[string]bool
	// fetch is nil if there is nothing more to fetch.
	fetch    func() (edgeContext, error)
	update   update
	header   string
	isClosed bool
}

type contextKey struct{}

// From returns the session of the request with that context. It panics if no middleware has wrapped the handler.
func From(ctx context.Context) *Session {
	session, ok := ctx.Value(contextKey{}).(*Session)
	if !ok {
		panic("edgesession: the handler is not wrapped in Middleware")
	}
	return session
}

func newSession(sent edgeContext, fetch func() (edgeContext, error)) *Session {
	s := &Session{
		sent: sent, handle: sent.Handle, user: sent.User, roles: sent.Roles,
		isAuthenticated: sent.User != "" || sent.Authenticated,
		data:            map[string]json.RawMessage{},
		omitted:         map[string]bool{},
	}
	maps.Copy(s.data, sent.Data)
	for _, name := range sent.Omitted {
		s.omitted[name] = true
	}
	s.missing = maps.Clone(s.omitted)
	if sent.Link != "" {
		s.fetch = fetch
	}
	return s
}

// User is who is logged in, here or at any other app behind the edge. It is empty for a stranger.
func (s *Session) User() string {
	defer s.lock()()
	return s.user
}

// Roles are those of the user.
func (s *Session) Roles() []string {
	defer s.lock()()
	return slices.Clone(s.roles)
}

// Handle names the session for its whole life, and is no credential. It is empty until the session is stored.
func (s *Session) Handle() string {
	defer s.lock()()
	return s.handle
}

// Details are as the request brought them.
func (s *Session) Details() Details { return s.sent.Details }

// String keeps the attributes and the link out of a log that prints the session.
func (s *Session) String() string { return fmt.Sprintf("session %q of %q", s.Handle(), s.User()) }

// Get decodes an attribute into value, as [json.Unmarshal] does. If there is none, it leaves value alone.
func (s *Session) Get(name string, value any) (found bool, err error) {
	defer s.lock()()
	if s.missing[name] || s.mayBeUnlisted(name) {
		if err := s.fetchOmitted(); err != nil {
			return false, err
		}
	}
	if s.missing[name] {
		return false, fmt.Errorf("%w: the attribute %q has no JSON form, or the edge gave no link to it", ErrUnreadable, name)
	}
	if s.data[name] == nil {
		return false, nil
	}
	if err := json.Unmarshal(s.data[name], value); err != nil {
		return true, fmt.Errorf("%w: the attribute %q: %w", ErrUnreadable, name, err)
	}
	return true, nil
}

// Keys are the names of the attributes that Get can read, in sorted order.
func (s *Session) Keys() ([]string, error) {
	defer s.lock()()
	if err := s.fetchOmitted(); err != nil {
		return nil, err
	}
	names := []string{}
	for name := range s.data {
		if !isHidden(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Set stores the value's JSON form, as it is at this call. A value whose form is null removes the attribute.
func (s *Session) Set(name string, value any) error {
	text, err := marshal(value)
	if err != nil {
		return err
	}
	if string(text) == "null" {
		text = nil
	}
	defer s.lock()()
	if err := s.prepareToWrite(name); err != nil {
		return err
	}
	changes := map[string]json.RawMessage{}
	if s.missing[name] || !isSameJSON(s.data[name], text) {
		changes[name] = text
	}
	if marker := nullPrefix + name; s.data[marker] != nil || s.missing[marker] {
		changes[marker] = nil
	}
	if len(changes) == 0 {
		return nil
	}
	err = s.change(func(u *update) {
		for name, text := range changes {
			u.set(name, text)
		}
	})
	if err == nil {
		s.show(changes)
	}
	return err
}

// Remove deletes an attribute.
func (s *Session) Remove(name string) error { return s.Set(name, nil) }

// Increment adds to the number that is stored when the response leaves, so that parallel requests lose nothing.
func (s *Session) Increment(name string, amount int64) error {
	return s.edit("increment", name, amount)
}

// Append adds items to the stored list, as Increment adds to a number.
func (s *Session) Append(name string, items ...any) error {
	return s.edit("append", name, append([]any{}, items...))
}

// Merge changes members of the stored object, as Increment changes a number. A nil member is removed.
func (s *Session) Merge(name string, patch map[string]any) error { return s.edit("merge", name, patch) }

// Login logs in, with a new id. Of another user's session, only this request's changes are kept.
// With no roles, a user who is already logged in keeps those that Spring or a provider gave.
func (s *Session) Login(user string, roles ...string) error {
	if strings.TrimSpace(user) == "" || len(user) > maxNameBytes {
		return fmt.Errorf("%w: a user's name must have 1 to %d bytes", ErrUnstorable, maxNameBytes)
	}
	defer s.lock()()
	if roles == nil && s.user == user && len(s.roles) > 0 {
		return s.change(func(u *update) { u.rotate = true })
	}
	roles = append([]string{}, roles...)
	if err := s.change(func(u *update) { u.login = &login{user, roles} }); err != nil {
		return err
	}
	if s.isAuthenticated && s.user != user {
		s.forgetStored()
		s.show(s.update.changes)
	}
	s.user, s.roles, s.isAuthenticated = user, roles, true
	return nil
}

// Logout ends the session. Whatever is set afterwards starts a new one.
func (s *Session) Logout() error {
	defer s.lock()()
	if err := s.change(func(u *update) { *u = update{logout: true, revokeOthers: u.revokeOthers} }); err != nil {
		return err
	}
	s.forgetStored()
	clear(s.omitted)
	s.user, s.roles, s.isAuthenticated = "", nil, false
	return nil
}

// Rotate gives the session a new id.
func (s *Session) Rotate() error {
	defer s.lock()()
	return s.change(func(u *update) { u.rotate = true })
}

// Remember makes the cookie outlast the browser, with the edge's remember_timeout.
func (s *Session) Remember() error {
	defer s.lock()()
	return s.change(func(u *update) { u.remember = true })
}

// SetTimeout sets this session's idle limit.
func (s *Session) SetTimeout(limit time.Duration) error {
	defer s.lock()()
	return s.change(func(u *update) { u.timeout = int64(min(max(limit, time.Second), maxTimeout) / time.Second) })
}

// RevokeOthers ends the user's other sessions.
func (s *Session) RevokeOthers() error {
	defer s.lock()()
	return s.change(func(u *update) { u.revokeOthers = true })
}

func (s *Session) lock() (unlock func()) {
	s.mutex.Lock()
	return s.mutex.Unlock
}

func (s *Session) edit(member, name string, operand any) error {
	text, err := marshal(operand)
	if err != nil {
		return err
	}
	defer s.lock()()
	if err := s.prepareToWrite(name); err != nil {
		return err
	}
	e := edit{member, name, text}
	value, err := e.apply(s.data[name])
	if err != nil {
		return err
	}
	if err := s.change(func(u *update) { u.edits = append(u.edits, e) }); err != nil {
		return err
	}
	if !s.missing[name] {
		s.data[name] = value
	}
	return nil
}

// change keeps the altered update only if it can be sent.
func (s *Session) change(alter func(*update)) error {
	if s.isClosed {
		return fmt.Errorf("%w: the response's head has left", ErrUnstorable)
	}
	next := s.update.clone()
	alter(&next)
	header, err := next.header(s.omitted)
	if header != "" && s.sent.ReadOnly {
		return fmt.Errorf("%w: the session is read-only, since a gateway keeps the response from the edge", ErrUnstorable)
	}
	if err == nil {
		s.update, s.header = next, header
	}
	return err
}

// show makes later reads see the values. A nil one is removed.
func (s *Session) show(values map[string]json.RawMessage) {
	for name, value := range values {
		delete(s.missing, name)
		if value == nil {
			delete(s.data, name)
		} else {
			s.data[name] = value
		}
	}
}

func (s *Session) forgetStored() {
	s.handle, s.fetch = "", nil
	clear(s.data)
	clear(s.missing)
}

// mayBeUnlisted is for a header that had no room even for all the names.
func (s *Session) mayBeUnlisted(name string) bool {
	return s.sent.Truncated && s.sent.Data[name] == nil
}

func (s *Session) prepareToWrite(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	if s.mayBeUnlisted(name) && !s.omitted[name] {
		return s.fetchOmitted()
	}
	return nil
}

// fetchOmitted reads the attributes that did not fit in the header, once.
func (s *Session) fetchOmitted() error {
	if s.fetch == nil {
		return nil
	}
	answer, err := s.fetch()
	if err != nil {
		return err
	}
	isWanted := func(name string) bool {
		_, isChanged := s.update.changes[name]
		return !isChanged && (s.omitted[name] || s.mayBeUnlisted(name))
	}
	for name, value := range answer.Data {
		if !isWanted(name) {
			continue
		}
		for _, e := range s.update.edits {
			if e.name == name {
				if value, err = e.apply(value); err != nil {
					return err
				}
			}
		}
		s.data[name], s.omitted[name] = value, true
	}
	s.fetch = nil
	clear(s.missing)
	for _, name := range answer.Omitted {
		if isWanted(name) {
			s.missing[name], s.omitted[name] = true, true
		}
	}
	return nil
}

// close ends the time for changes, and returns the update.
func (s *Session) close() string {
	defer s.lock()()
	s.isClosed = true
	return s.header
}

// closeIfUnchanged reports whether it did.
func (s *Session) closeIfUnchanged() bool {
	defer s.lock()()
	s.isClosed = s.header == ""
	return s.isClosed
}
