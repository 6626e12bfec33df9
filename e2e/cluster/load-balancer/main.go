// Gives each LoadBalancer Service an address, as a cloud would; kube-proxy does the forwarding.
// A recreated Service gets a new one, unless it asks for one from the pool that no other Service holds.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// kubectl proxy, inside the cluster's own network.
const api = "http://127.0.0.1:8001/api/v1"

type pool struct {
	prefix netip.Prefix
	last   netip.Addr
}

func newPool(prefix string) *pool {
	parsed := netip.MustParsePrefix(prefix)
	return &pool{parsed, parsed.Addr()}
}

var (
	pools = map[string]*pool{"IPv4": newPool("10.200.0.0/16"), "IPv6": newPool("fd00:200::/112")}
	// The UID of the Service that has each address.
	holders = map[string]string{}
)

type service struct {
	Metadata struct{ Name, Namespace, UID, ResourceVersion string }
	Spec     struct {
		Type, LoadBalancerIP string
		IPFamilies           []string
	}
	Status struct {
		LoadBalancer struct{ Ingress []struct{ IP string } }
	}
}

func release(s service) {
	maps.DeleteFunc(holders, func(_, holder string) bool { return holder == s.Metadata.UID })
}

func assign(s service) error {
	current, wanted := s.Status.LoadBalancer.Ingress, s.Spec.LoadBalancerIP
	if s.Spec.Type != "LoadBalancer" || len(current) > 0 && (wanted == "" || wanted == current[0].IP) {
		return nil
	}
	release(s)
	from := pools[s.Spec.IPFamilies[0]]
	if wanted == "" {
		from.last = from.last.Next()
		wanted = from.last.String()
	} else if address, err := netip.ParseAddr(wanted); err != nil || !from.prefix.Contains(address) || holders[wanted] != "" {
		return nil
	}
	holders[wanted] = s.Metadata.UID
	// A conflict means that a newer event follows.
	patch := fmt.Sprintf(`{"metadata":{"resourceVersion":%q},"status":{"loadBalancer":{"ingress":[{"ip":%q}]}}}`, s.Metadata.ResourceVersion, wanted)
	url := fmt.Sprintf("%s/namespaces/%s/services/%s/status", api, s.Metadata.Namespace, s.Metadata.Name)
	request, err := http.NewRequest(http.MethodPatch, url, strings.NewReader(patch))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/merge-patch+json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func watch() error {
	response, err := http.Get(api + "/services?watch=true&resourceVersion=0")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	events := json.NewDecoder(response.Body)
	for {
		var event struct {
			Type   string
			Object service
		}
		if err := events.Decode(&event); err != nil {
			return err
		}
		if event.Type == "DELETED" {
			release(event.Object)
		} else if err := assign(event.Object); err != nil {
			return err
		}
	}
}

func main() {
	for {
		log.Print(watch())
		time.Sleep(time.Second)
	}
}
