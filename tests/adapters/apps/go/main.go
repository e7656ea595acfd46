// The Go app of the conformance suite. conformance.test.js describes the requests.
package main

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	edgesession "edge-session.invalid/adapters/go"
)

func step(s *edgesession.Session, action, name string, operand any) (result any, err error) {
	switch action {
	case "get":
		result = "absent"
		_, err = s.Get(name, &result)
	case "set":
		err = s.Set(name, operand)
	case "remove":
		err = s.Remove(name)
	case "push":
		var cart map[string][]any
		if _, err = s.Get(name, &cart); err == nil {
			cart["items"] = append(cart["items"], operand)
			err = s.Set(name, cart)
		}
	case "keys":
		var names []string
		names, err = s.Keys()
		result = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "_") })
	case "increment":
		err = s.Increment(name, int64(operand.(float64)))
	case "append":
		err = s.Append(name, operand)
	case "merge":
		err = s.Merge(name, operand.(map[string]any))
	case "revokeOthers":
		err = s.RevokeOthers()
	case "roles":
		result = append([]string{}, s.Roles()...)
	case "meet":
		var response *http.Response
		if response, err = http.Get(name); err == nil {
			response.Body.Close()
		}
	case "login":
		err = s.Login(name)
	case "logout":
		err = s.Logout()
	case "user":
		if s.User() != "" {
			result = s.User()
		}
	case "remember":
		if err = s.Remember(); err == nil {
			err = s.SetTimeout(time.Duration(operand.(float64)) * time.Second)
		}
	}
	return result, err
}

func run(w http.ResponseWriter, r *http.Request) {
	var steps [][]any
	json.NewDecoder(r.Body).Decode(&steps)
	results := []any{}
	for _, parts := range steps {
		name, _ := parts[min(1, len(parts)-1)].(string)
		result, err := step(edgesession.From(r.Context()), parts[0].(string), name, parts[len(parts)-1])
		if err != nil {
			log.Print(err)
			http.Error(w, "failed", http.StatusInternalServerError)
			return
		}
		results = append(results, result)
	}
	json.NewEncoder(w).Encode(results)
}

func late(w http.ResponseWriter, r *http.Request) {
	io.WriteString(w, "head,")
	http.NewResponseController(w).Flush()
	if _, err := step(edgesession.From(r.Context()), "push", "cart", "late"); err != nil {
		log.Print(err)
		panic(http.ErrAbortHandler)
	}
	io.WriteString(w, "end")
}

func main() {
	edge, err := edgesession.New(edgesession.Config{URL: os.Getenv("EDGE_URL"), Secret: os.Getenv("SECRET"), Audience: os.Getenv("AUDIENCE")})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/run", edge.Middleware(http.HandlerFunc(run)))
	http.Handle("/late", edge.Middleware(http.HandlerFunc(late)))
	http.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "ok") })
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
