// The cart in Go.
package main

import (
	"cmp"
	"html/template"
	"log"
	"net/http"
	"os"
	"strings"

	edgesession "edge-session.invalid/adapters/go"
)

var page = template.Must(template.New("cart").Parse(`<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<link rel="icon" href="data:,">
<title>Cart in Go</title>
<nav><a href="/cart">Spring</a> · <a href="/django/">Django</a> · <a href="/express/">Express</a> · Go</nav>
<p>Go shows {{or .User "a stranger"}}: {{or .Cart "nothing yet"}}</p>
<form method="post"><label>Item <input name="item" required></label> <button>Add</button></form>
{{if .User}}<form method="post" action="/go/logout"><p><button>Log out</button></form>{{end}}`))

func show(w http.ResponseWriter, r *http.Request, session *edgesession.Session) error {
	var cart []string
	if _, err := session.Get("cart", &cart); err != nil {
		return err
	}
	return page.Execute(w, struct{ User, Cart string }{session.User(), strings.Join(cart, ", ")})
}

func add(w http.ResponseWriter, r *http.Request, session *edgesession.Session) error {
	if err := session.Append("cart", r.FormValue("item")); err != nil {
		return err
	}
	http.Redirect(w, r, "/go/", http.StatusSeeOther)
	return nil
}

func logOut(w http.ResponseWriter, r *http.Request, session *edgesession.Session) error {
	if err := session.Logout(); err != nil {
		return err
	}
	http.Redirect(w, r, "/go/", http.StatusSeeOther)
	return nil
}

func handle(pattern string, handler func(http.ResponseWriter, *http.Request, *edgesession.Session) error) {
	http.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := handler(w, r, edgesession.From(r.Context())); err != nil {
			log.Print(err)
			http.Error(w, "The cart is unavailable.", http.StatusInternalServerError)
		}
	})
}

func main() {
	edge, err := edgesession.New(edgesession.Config{
		URL:    cmp.Or(os.Getenv("EDGE_URL"), "http://127.0.0.1:3000"),
		Secret: os.Getenv("ORIGIN_SECRET"),
	})
	if err != nil {
		log.Fatal(err)
	}
	handle("GET /go/", show)
	handle("POST /go/", add)
	handle("POST /go/logout", logOut)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+cmp.Or(os.Getenv("PORT"), "4003"), edge.Middleware(http.DefaultServeMux)))
}
