package admin

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

// An overview is the first page.
type overview struct {
	Now time.Time `json:"now"`
	// Replica is the host's name.
	Replica string      `json:"replica"`
	Store   storeHealth `json:"store"`
	Reload  *reload     `json:"last_reload"`
	Layers  []layerView `json:"layers"`
	lists

	// The rest is for the page's forms.
	LayerFilter  string `json:"-"`
	CallerFilter string `json:"-"`
	NoMatch      bool   `json:"-"`
	HasScopes    bool   `json:"-"`
	// Routes are those of the layers that count each route apart.
	Routes []string `json:"-"`
}

type layerView struct {
	Name      string `json:"name"`
	Limit     string `json:"limit"`
	CountedBy string `json:"counted_by"`
	Shadow    bool   `json:"shadow"`
	// OwnLimits reports that callers can have limits of their own.
	OwnLimits bool     `json:"own_limits"`
	LastHour  counts   `json:"last_hour"`
	Minutes   []minute `json:"minutes"`
}

// showOverview answers with the lists, filtered by the input's layer and caller.
//
// The page's filter is sent by POST, because an operator may paste a key into it. It goes on
// into a URL and back into the page only if it is part of a name that the page shows anyway.
func (h *handler) showOverview(w http.ResponseWriter, r *http.Request, in input) *problem {
	s := h.setup.Load()
	if in.Layer != "" {
		if _, err := s.layerNamed(in.Layer); err != nil {
			return err
		}
	}
	filter := strings.TrimSpace(in.Caller)
	o := h.overview(s, in.Layer, filter)
	if o.NoMatch = filter != "" && o.isEmpty(); !o.NoMatch {
		o.CallerFilter = filter
	}
	if r.Method == http.MethodPost && !o.NoMatch && !wantsJSON(r) {
		seeOther(w, "?"+url.Values{"layer": {o.LayerFilter}, "caller": {o.CallerFilter}}.Encode()+"#callers")
	} else {
		respond(w, r, http.StatusOK, "overview", o)
	}
	return nil
}

func (h *handler) overview(s *setup, layerFilter, callerFilter string) *overview {
	o := &overview{Now: time.Now().UTC(), Store: s.storeHealth(), Reload: h.lastReload(), LayerFilter: layerFilter}
	o.Replica, _ = os.Hostname() // without one, the page only says "this replica"
	if o.room = refusalRows; callerFilter != "" {
		o.room = refusalRowsOfCaller
	}
	for _, l := range s.layers {
		snap := l.record.snapshot(o.Now)
		o.Layers = append(o.Layers, viewOf(l, snap.minutes))
		o.HasScopes, o.Routes = o.HasScopes || l.HasScope, append(o.Routes, l.Routes...)
		if layerFilter == "" || layerFilter == l.Name {
			o.add(l, &snap, l.matcher(callerFilter))
		}
	}
	slices.Sort(o.Routes)
	o.Routes = slices.Compact(o.Routes)
	o.remember(h.links)
	return o
}

// matcher selects the callers who have the filter in their label, at the start of their
// ID, or as their address. A whole address finds the network that it is counted in.
func (l *layer) matcher(filter string) func(*caller) bool {
	filter = strings.ToLower(filter)
	if ip, err := netip.ParseAddr(filter); err == nil {
		network := l.Network(ip.Unmap().WithZone(""))
		return func(c *caller) bool { return c.network == network || c.label == filter }
	}
	return func(c *caller) bool {
		return strings.Contains(strings.ToLower(c.label), filter) ||
			len(filter) >= shortID && strings.HasPrefix(c.id, filter) ||
			c.network.IsValid() && strings.HasPrefix(c.network.String(), filter)
	}
}

func viewOf(l *layer, minutes []minute) layerView {
	v := layerView{Name: l.Name, Limit: inWords(l.Limit), CountedBy: l.countedBy(), Shadow: l.Shadow, OwnLimits: l.HasLimitFor, Minutes: minutes}
	for _, m := range minutes {
		v.LastHour.Allowed += m.Allowed
		v.LastHour.Refused += m.Refused
		v.LastHour.WouldRefuse += m.WouldRefuse
	}
	return v
}

func (l *layer) countedBy() string {
	text := "address"
	if l.HasKey {
		text = "key"
		if l.PerIP {
			text = "key and address"
		}
	}
	if l.HasScope {
		text += " within a scope"
	}
	if len(l.Routes) > 0 {
		text += ", on each route apart"
	}
	return text
}
