package admin

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"html/template"
	"net/http"
	"strings"
	"time"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string

	// The style sheet is in the page, so that there is no second URL to get right under a prefix.
	style     = strings.ReplaceAll(pageCSS, "\r", "") // as a browser reads it, whatever the checkout did
	styleHash = sha256.Sum256([]byte(style))

	contentPolicy = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	pages = template.Must(template.New("").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(style) },
		"int":   grouped[int],
		"int64": grouped[int64],
		"count": grouped[uint64],
		"clock": func(t time.Time) string { return t.Format(time.TimeOnly) },
		"date":  func(t time.Time) string { return t.Format(time.DateTime) + " UTC" },
	}).Parse(pageHTML))
)

func setSafetyHeaders(h http.Header) {
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-Frame-Options", "DENY")
	// Under no-referrer, a browser would send the page's own forms with Origin: null.
	h.Set("Referrer-Policy", "same-origin")
}

func wantsJSON(r *http.Request) bool {
	return r.URL.Query().Get("format") == "json" || mediaType(r) == "application/json" ||
		strings.HasPrefix(r.Header.Get("Accept"), "application/json")
}

// respond answers with a view, as JSON or through the template of that name.
func respond[View overview | standing | problem](w http.ResponseWriter, r *http.Request, status int, page string, view *View) {
	var body bytes.Buffer
	var err error
	if wantsJSON(r) {
		w.Header().Set("Content-Type", "application/json")
		err = json.NewEncoder(&body).Encode(view)
	} else {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		err = pages.ExecuteTemplate(&body, page, view)
	}
	if err != nil {
		http.Error(w, "The page could not be written: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // it fails only when the operator has gone
}

// seeOther redirects to a query on the same path. http.Redirect would resolve it against
// the request's path, from which a prefix may have been stripped.
func seeOther(w http.ResponseWriter, query string) {
	w.Header().Set("Location", query)
	w.WriteHeader(http.StatusSeeOther)
}
