package edgesession

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

// serve runs the handler with the session. It calls store just before the response's head, if there is an update.
func serve(next http.Handler, w http.ResponseWriter, r *http.Request, session *Session, store func(update string)) {
	wrapped := &writer{ResponseWriter: w, session: session, store: store}
	next.ServeHTTP(wrapped, r.WithContext(context.WithValue(r.Context(), contextKey{}, session)))
	wrapped.beforeHead()
}

// writer has each method that can send the head, since one that was reached through Unwrap would skip the update.
type writer struct {
	http.ResponseWriter
	session *Session
	store   func(update string)
	hasHead bool
}

func (w *writer) beforeHead() {
	if w.hasHead {
		return
	}
	w.hasHead = true
	w.Header().Add("Vary", "Edge-Session")
	if update := w.session.close(); update != "" {
		w.store(update)
		w.Header().Set("Cache-Control", private(w.Header().Values("Cache-Control")))
	}
}

func (w *writer) WriteHeader(status int) {
	// An interim response, such as Early Hints, is not the head.
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.beforeHead()
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(bytes []byte) (int, error) {
	w.beforeHead()
	return w.ResponseWriter.Write(bytes)
}

// ReadFrom lets the server send a file without copying it.
func (w *writer) ReadFrom(source io.Reader) (int64, error) {
	w.beforeHead()
	return io.Copy(w.ResponseWriter, source)
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	w.beforeHead()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Hijack fails if there are changes that no head has carried.
func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if !w.hasHead && !w.session.closeIfUnchanged() {
		return nil, nil, fmt.Errorf("%w: a hijacked connection would lose the session's changes", ErrUnstorable)
	}
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// private keeps a cache between the app and the edge from replaying one user's update to another.
func private(cacheControl []string) string {
	kept := []string{"private"}
	for _, directive := range strings.Split(strings.Join(cacheControl, ","), ",") {
		directive = strings.TrimSpace(directive)
		if directive != "" && !hasPrefix(strings.ToLower(directive), "public", "private", "s-maxage") {
			kept = append(kept, directive)
		}
	}
	return strings.Join(kept, ", ")
}
