package edgesession

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	keysMaxAge = 5 * time.Minute
	// However many tokens name an unknown key, the edge is asked no more often than this.
	keysRetry = time.Second
	clockSkew = 5 * time.Second
)

// token is a JWT's parts, unchecked.
type token struct {
	header struct {
		Algorithm string `json:"alg"`
		KeyID     string `json:"kid"`
	}
	claims, signature []byte
	signed            string
}

func parseToken(text string) (parsed token, err error) {
	malformed := fmt.Errorf("%w: Edge-Session is not a JWT", errNotFromEdge)
	parts := strings.SplitN(text, ".", 4)
	if len(parts) != 3 {
		return parsed, malformed
	}
	var decoded [3][]byte
	for i, part := range parts {
		if decoded[i], err = base64.RawURLEncoding.DecodeString(part); err != nil {
			return parsed, malformed
		}
	}
	if json.Unmarshal(decoded[0], &parsed.header) != nil {
		return parsed, malformed
	}
	parsed.claims, parsed.signature, parsed.signed = decoded[1], decoded[2], parts[0]+"."+parts[1]
	return parsed, nil
}

// verifier checks a context that the edge has signed.
type verifier struct {
	audience string
	edge     *Edge
	keys     atomic.Pointer[keySet]
	// asking lets one request fetch the keys while the others wait. It guards askedAt.
	asking  sync.Mutex
	askedAt time.Time
}

type keySet struct {
	byID      map[string]*ecdsa.PublicKey
	fetchedAt time.Time
}

func (k *keySet) isFresh() bool { return k != nil && time.Since(k.fetchedAt) < keysMaxAge }

// verify returns the token's claims.
func (v *verifier) verify(text string) ([]byte, error) {
	parsed, err := parseToken(text)
	if err != nil {
		return nil, err
	}
	unsigned := fmt.Errorf("%w: Edge-Session is not signed by the edge", errNotFromEdge)
	if parsed.header.Algorithm != "ES256" || len(parsed.signature) != 64 {
		return nil, unsigned
	}
	key, err := v.key(parsed.header.KeyID)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(parsed.signed))
	if key == nil || !ecdsa.Verify(key, digest[:], integer(parsed.signature[:32]), integer(parsed.signature[32:])) {
		return nil, unsigned
	}
	var claims struct {
		Issuer   string `json:"iss"`
		Audience any    `json:"aud"`
		Expires  int64  `json:"exp"`
	}
	err = json.Unmarshal(parsed.claims, &claims)
	audiences, isList := claims.Audience.([]any)
	if !isList {
		audiences = []any{claims.Audience}
	}
	if err != nil || claims.Issuer != "edge-session" || !slices.Contains(audiences, any(v.audience)) {
		return nil, fmt.Errorf("%w: Edge-Session is signed for another audience", errNotFromEdge)
	}
	if time.Since(time.Unix(claims.Expires, 0)) > clockSkew {
		return nil, fmt.Errorf("%w: Edge-Session has expired", errNotFromEdge)
	}
	return parsed.claims, nil
}

// key is nil if the edge publishes none with that id.
func (v *verifier) key(id string) (*ecdsa.PublicKey, error) {
	if keys := v.keys.Load(); keys.isFresh() && keys.byID[id] != nil {
		return keys.byID[id], nil
	}
	v.asking.Lock()
	defer v.asking.Unlock()
	if time.Since(v.askedAt) >= keysRetry {
		err := v.fetchKeys()
		v.askedAt = time.Now()
		if err != nil {
			return nil, err
		}
	}
	keys := v.keys.Load()
	if !keys.isFresh() {
		return nil, fmt.Errorf("%w: the edge's public keys could not be fetched", ErrUnreadable)
	}
	return keys.byID[id], nil
}

func (v *verifier) fetchKeys() error {
	var answer struct{ Keys []struct{ Kid, X, Y string } }
	// Other requests wait for this call, so the one that makes it must not cancel it.
	if err := v.edge.get(context.Background(), "jwks.json", "", &answer); err != nil {
		return err
	}
	keys := keySet{byID: map[string]*ecdsa.PublicKey{}, fetchedAt: time.Now()}
	for _, key := range answer.Keys {
		x, errX := base64.RawURLEncoding.DecodeString(key.X)
		y, errY := base64.RawURLEncoding.DecodeString(key.Y)
		if errX == nil && errY == nil {
			keys.byID[key.Kid] = &ecdsa.PublicKey{Curve: elliptic.P256(), X: integer(x), Y: integer(y)}
		}
	}
	v.keys.Store(&keys)
	return nil
}

func integer(bytes []byte) *big.Int { return new(big.Int).SetBytes(bytes) }
