// Package edgesession gives net/http handlers the session that edge-session keeps.
//
// Wrap a handler in [Edge.Middleware], and call [From] with a request's context.
package edgesession

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Every error of a [Session] wraps one of these. No message holds a secret, a link or an attribute's value.
var (
	// ErrUnreadable means that an attribute has no JSON form, or that a call to the edge failed.
	ErrUnreadable = errors.New("edgesession: can't read")
	// ErrUnstorable means that a change was refused, and that the session is as it was before the call.
	ErrUnstorable = errors.New("edgesession: can't store")

	errNotFromEdge = errors.New("edgesession: the request is not from the edge")
)

// Config says where the edge is, and how a request proves that it came from there.
type Config struct {
	// URL is where this app reaches the edge, to fetch large attributes and public keys.
	URL string
	// Secret is the edge's origin_secret, which every request must then carry.
	Secret string
	// Audience is this app's origin in the edge's settings. Every request must then be signed for it.
	Audience string
	// InsecureTrustAnyCaller checks neither. It is only for an app that nothing but the edge can reach.
	InsecureTrustAnyCaller bool
	// Timeout limits one call to the edge. The default is 5 seconds.
	Timeout time.Duration
	// Transport makes those calls. The default uses no proxy.
	Transport http.RoundTripper
}

// Edge is the edge in front of this app. It is safe for concurrent use.
type Edge struct {
	url      string
	secret   []byte
	client   *http.Client
	verifier *verifier
}

// New checks the configuration. It makes no call to the edge.
func New(config Config) (*Edge, error) {
	address, err := url.Parse(config.URL)
	if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return nil, errors.New("edgesession: URL must be the edge's address, such as http://127.0.0.1:3000")
	}
	// A secret that was read from a file often ends in a newline, which no header can.
	secret := strings.TrimSpace(config.Secret)
	if secret == "" && config.Audience == "" && !config.InsecureTrustAnyCaller {
		return nil, errors.New("edgesession: give Secret or Audience, or else InsecureTrustAnyCaller")
	}
	if config.Timeout == 0 {
		config.Timeout = 5 * time.Second
	}
	if config.Transport == nil {
		config.Transport = &http.Transport{MaxIdleConnsPerHost: 32, IdleConnTimeout: 30 * time.Second}
	}
	edge := &Edge{
		url:    strings.TrimRight(config.URL, "/"),
		secret: []byte(secret),
		client: &http.Client{
			Transport:     config.Transport,
			Timeout:       config.Timeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	if config.Audience != "" {
		edge.verifier = &verifier{audience: config.Audience, edge: edge}
	}
	return edge, nil
}

// Middleware gives each request its session, and answers 403 to one that is not from the edge.
func (e *Edge) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, err := e.read(r.Header)
		if err != nil {
			slog.WarnContext(r.Context(), "Refused a request", "cause", err)
			if errors.Is(err, errNotFromEdge) {
				http.Error(w, "This request did not come through the edge.", http.StatusForbidden)
			} else {
				http.Error(w, "The session is unavailable.", http.StatusServiceUnavailable)
			}
			return
		}
		session := newSession(sent, func() (answer edgeContext, err error) {
			err = e.get(r.Context(), "session", sent.Link, &answer)
			if err == nil && answer.Data == nil {
				err = fmt.Errorf("%w: the edge's answer to a link has no data", ErrUnreadable)
			}
			return answer, err
		})
		serve(next, w, r, session, func(update string) { w.Header().Add("Edge-Session-Update", update) })
	})
}

// edgeContext is the header Edge-Session, or the answer to its link.
type edgeContext struct {
	Details
	Handle        string                     `json:"handle"`
	User          string                     `json:"user"`
	Roles         []string                   `json:"roles"`
	Authenticated bool                       `json:"authenticated"`
	Data          map[string]json.RawMessage `json:"data"`
	Omitted       []string                   `json:"omitted"`
	Truncated     bool                       `json:"truncated"`
	Link          string                     `json:"link"`
	ReadOnly      bool                       `json:"read_only"`
}

func (e *Edge) read(header http.Header) (sent edgeContext, err error) {
	if len(e.secret) > 0 && subtle.ConstantTimeCompare([]byte(header.Get("Edge-Session-Secret")), e.secret) != 1 {
		return sent, fmt.Errorf("%w: Edge-Session-Secret is missing or wrong", errNotFromEdge)
	}
	text := header.Get("Edge-Session")
	claims := []byte(text)
	switch {
	case e.verifier != nil:
		claims, err = e.verifier.verify(text)
	case text == "":
		return sent, nil
	case text[0] != '{':
		// An edge that signs for other origins may sign for this one too.
		var parsed token
		parsed, err = parseToken(text)
		claims = parsed.claims
	}
	if err == nil && json.Unmarshal(claims, &sent) != nil {
		err = fmt.Errorf("%w: Edge-Session is malformed", errNotFromEdge)
	}
	if err == nil && sent.Truncated && sent.Link == "" {
		err = fmt.Errorf("%w: the edge gave neither all attributes' names nor a link", ErrUnreadable)
	}
	return sent, err
}

func (e *Edge) get(ctx context.Context, path, bearer string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.url+"/.edge-session/"+path, nil)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	response, err := e.client.Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%w: the edge answered GET /.edge-session/%s with %d", ErrUnreadable, path, response.StatusCode)
	}
	if err := json.NewDecoder(response.Body).Decode(answer); err != nil {
		return fmt.Errorf("%w: the edge's answer to GET /.edge-session/%s: %w", ErrUnreadable, path, err)
	}
	return nil
}
