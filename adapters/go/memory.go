package edgesession

import (
	"crypto/rand"
	"encoding/hex"
	"maps"
	"net/http"
	"sync"
)

const memoryCookie = "sessionid"

// MemoryEdge takes the place of [Edge] in an app's tests. Sessions stay in this process and never expire.
// The zero value is ready to use.
type MemoryEdge struct {
	sessions sync.Map
}

// Login starts a session of that user, and returns its cookie for a test's requests.
func (m *MemoryEdge) Login(user string, roles ...string) *http.Cookie {
	return m.store(newSession(edgeContext{User: user, Roles: roles}, nil))
}

// Middleware gives each request the session that its cookie names.
func (m *MemoryEdge) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var sent edgeContext
		if cookie, err := r.Cookie(memoryCookie); err == nil {
			stored, _ := m.sessions.Load(cookie.Value)
			sent, _ = stored.(edgeContext)
		}
		session := newSession(sent, nil)
		serve(next, w, r, session, func(string) { http.SetCookie(w, m.store(session)) })
	})
}

// store uses the session's id as its handle too.
func (m *MemoryEdge) store(s *Session) *http.Cookie {
	defer s.lock()()
	m.sessions.Delete(s.sent.Handle)
	cookie := &http.Cookie{Name: memoryCookie, Value: s.handle, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if s.handle == "" && s.user == "" && len(s.data) == 0 {
		cookie.MaxAge = -1
		return cookie
	}
	if s.handle == "" || s.update.login != nil || s.update.rotate {
		var id [16]byte
		if _, err := rand.Read(id[:]); err != nil {
			panic(err)
		}
		cookie.Value = hex.EncodeToString(id[:])
	}
	m.sessions.Store(cookie.Value, edgeContext{Handle: cookie.Value, User: s.user, Roles: s.roles, Data: maps.Clone(s.data)})
	return cookie
}
