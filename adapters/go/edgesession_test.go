package edgesession

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"
)

func trusting(t testing.TB) *Edge {
	edge, err := New(Config{URL: "http://127.0.0.1:3000", InsecureTrustAnyCaller: true})
	if err != nil {
		t.Fatal(err)
	}
	return edge
}

func call(t *testing.T, handler http.HandlerFunc) *http.Response {
	server := httptest.NewServer(trusting(t).Middleware(handler))
	t.Cleanup(server.Close)
	response, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func TestSetUpNeedsProof(t *testing.T) {
	for _, config := range []Config{{URL: "http://edge"}, {URL: "http://edge", Secret: "\n"}, {URL: "edge:3000", Secret: "s"}} {
		if _, err := New(config); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
}

func TestEveryWayToSendTheHeadCarriesTheUpdate(t *testing.T) {
	ways := map[string]func(http.ResponseWriter){
		"return":      func(http.ResponseWriter) {},
		"WriteHeader": func(w http.ResponseWriter) { w.WriteHeader(http.StatusNoContent) },
		"WriteString": func(w http.ResponseWriter) { io.WriteString(w, "x") },
		"ReadFrom":    func(w http.ResponseWriter) { w.(io.ReaderFrom).ReadFrom(strings.NewReader("x")) },
		"Flusher":     func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"controller":  func(w http.ResponseWriter) { http.NewResponseController(w).Flush() },
	}
	for name, way := range ways {
		response := call(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			From(r.Context()).Set("a", 1)
			way(w)
		})
		if got := response.Header.Get("Edge-Session-Update"); got != `{"set":{"a":1}}` {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestHijackingWorksUnlessItWouldLoseAChange(t *testing.T) {
	for _, isChanged := range []bool{false, true} {
		response := call(t, func(w http.ResponseWriter, r *http.Request) {
			session := From(r.Context())
			if isChanged {
				session.Set("a", 1)
			}
			connection, _, err := w.(http.Hijacker).Hijack()
			if errors.Is(err, ErrUnstorable) {
				w.WriteHeader(http.StatusConflict)
				return
			}
			defer connection.Close()
			if errors.Is(session.Set("b", 1), ErrUnstorable) {
				io.WriteString(connection, "HTTP/1.1 418 Hijacked\r\n\r\n")
			}
		})
		if want := map[bool]int{false: 418, true: 409}[isChanged]; response.StatusCode != want {
			t.Errorf("changed %v: %d", isChanged, response.StatusCode)
		}
	}
}

func TestARefusedChangeLeavesTheRest(t *testing.T) {
	session := newSession(edgeContext{}, nil)
	session.Set("a", "small")
	for _, err := range []error{session.Set("a", strings.Repeat("x", maxUpdateBytes)), session.Increment("a", 1), session.Set("edge.x", 1)} {
		if !errors.Is(err, ErrUnstorable) {
			t.Errorf("got %v", err)
		}
	}
	var value string
	if session.Get("a", &value); value != "small" || session.close() != `{"set":{"a":"small"}}` {
		t.Errorf("%q, %q", value, session.close())
	}
}

func TestMemoryEdge(t *testing.T) {
	var edge MemoryEdge
	handler := edge.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session, visits := From(r.Context()), 0
		session.Increment("visits", 1)
		session.Get("visits", &visits)
		user := session.User()
		if visits == 2 {
			session.Logout()
		}
		json.NewEncoder(w).Encode([]any{user, visits})
	}))
	cookie := edge.Login("alice")
	for _, want := range []string{`["alice",1]`, `["alice",2]`, `["",1]`} {
		request, response := httptest.NewRequest("GET", "/", nil), httptest.NewRecorder()
		request.AddCookie(cookie)
		handler.ServeHTTP(response, request)
		if got := strings.TrimSpace(response.Body.String()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzContextAndText(f *testing.F) {
	f.Add(`{"user":"a","data":{"k":[1]},"omitted":["o"],"truncated":true,"link":"l"}`, "Müller 你 🦀 \x7f\n")
	f.Add(`e30.eyJkYXRhIjp7ImsiOjF9fQ.`, "")
	edge := trusting(f)
	f.Fuzz(func(t *testing.T, header, text string) {
		sent, err := edge.read(http.Header{"Edge-Session": {header}})
		if err != nil || !utf8.ValidString(text) {
			return
		}
		session := newSession(sent, func() (edgeContext, error) { return sent, nil })
		session.Increment("k", 1)
		session.Merge("k", map[string]any{"a": nil})
		session.Keys()
		session.Logout()
		if session.Set("k", text) != nil {
			return
		}
		var update struct{ Set map[string]string }
		line := session.close()
		isUnprintable := func(r rune) bool { return r < ' ' || r > '~' }
		if json.Unmarshal([]byte(line), &update) != nil || update.Set["k"] != text || strings.ContainsFunc(line, isUnprintable) {
			t.Errorf("%q became %q", text, line)
		}
	})
}
