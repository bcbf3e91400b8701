package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
)

const maxBody = 64 << 10

// An input is the fields of a request, from its query, its form or its JSON. Any of them may
// be a key that was pasted in the wrong place, so no message quotes one.
type input struct {
	Action string `json:"action"`
	Layer  string `json:"layer"`
	Route  string `json:"route"`
	// Caller filters the lists.
	Caller string `json:"caller"`
	// ID is from a row. Without one, Scope, Key and Address say who is meant.
	ID      string `json:"id"`
	Scope   string `json:"scope"`
	Key     string `json:"key"`
	Address string `json:"address"`

	Duration string      `json:"duration"`
	Units    json.Number `json:"units"`
}

// A problem is why a request for the page failed.
type problem struct {
	status  int
	Message string `json:"error"`
}

func problemf(status int, format string, args ...any) *problem {
	return &problem{status, fmt.Sprintf(format, args...)}
}

func readQuery(r *http.Request) (input, *problem) {
	query := r.URL.Query()
	switch {
	case query.Has("key") || query.Has("scope"):
		return input{}, problemf(http.StatusBadRequest, "Send a key or a scope in the body of a POST, since a URL ends up in logs.")
	case query.Has("action") || query.Has("address"):
		return input{}, problemf(http.StatusBadRequest, "Send an action or an address in the body of a POST. Nothing was done.")
	}
	return inputOf(query), nil
}

func readBody(w http.ResponseWriter, r *http.Request) (input, *problem) {
	if _, p := readQuery(r); p != nil {
		return input{}, p
	}
	if len(r.PostForm) > 0 { // Authorize, or other middleware, has read the body
		return inputOf(r.PostForm), nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return input{}, problemf(http.StatusRequestEntityTooLarge, "The body is over %d KiB.", maxBody>>10)
	} else if err != nil {
		return input{}, problemf(http.StatusBadRequest, "The body could not be read.")
	}
	switch mediaType(r) {
	case "application/json":
		var in input
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		if decoder.Decode(&in) != nil || decoder.More() {
			return input{}, problemf(http.StatusBadRequest, "The body must be one JSON object. Its fields can be "+
				"the strings action, layer, route, id, scope, key, address and duration, and the number units.")
		}
		return in, nil
	case "application/x-www-form-urlencoded":
		form, err := url.ParseQuery(string(body))
		if err != nil {
			return input{}, problemf(http.StatusBadRequest, "The form is not properly URL-encoded.")
		}
		return inputOf(form), nil
	}
	return input{}, problemf(http.StatusUnsupportedMediaType, "The body must be JSON or a URL-encoded form.")
}

func inputOf(v url.Values) input {
	return input{
		Action: v.Get("action"), Layer: v.Get("layer"), Route: v.Get("route"), Caller: v.Get("caller"),
		ID: v.Get("id"), Scope: v.Get("scope"), Key: v.Get("key"), Address: v.Get("address"),
		Duration: v.Get("duration"), Units: json.Number(v.Get("units")),
	}
}

func mediaType(r *http.Request) string {
	name, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // a bad one gives no name
	return name
}
