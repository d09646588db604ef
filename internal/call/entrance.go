package call

import (
	"strconv"

	"github.com/countersign-proxy/countersign/approval"
)

// Entrance is how an agent reached the gate. The links in a reply must lead that way.
type Entrance struct {
	HTTPS bool
	Host  string
	Path  string // escaped, and before any handler rewrote it
}

// keptEntrance is the namespace of an Entrance in [store.Arguments.Passed].
const keptEntrance = "entrance"

func (e Entrance) fields() []approval.Field {
	return []approval.Field{
		{Namespace: keptEntrance, Name: "https", Value: strconv.FormatBool(e.HTTPS)},
		{Namespace: keptEntrance, Name: "host", Value: e.Host},
		{Namespace: keptEntrance, Name: "path", Value: e.Path},
	}
}

// entranceIn is the reverse of fields.
func entranceIn(fields []approval.Field) Entrance {
	kept := approval.Binding{Fields: fields}
	return Entrance{
		HTTPS: kept.Field(keptEntrance, "https") == "true",
		Host:  kept.Field(keptEntrance, "host"),
		Path:  kept.Field(keptEntrance, "path"),
	}
}
