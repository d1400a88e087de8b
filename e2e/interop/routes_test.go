package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"tercet/e2e/cluster"
	"tercet/node/remoting"
)

const brokerName, aliasName = "tercet", "tercet-alias"

var loopback = net.IPv4(127, 0, 0, 1)

func dialFrom(source net.IP, address string) (net.Conn, error) {
	return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: source}}).Dial("tcp", address)
}

// ask sends one request on a connection of its own, and decodes the body of its answer.
func ask(source net.IP, address string, request *remoting.Command, answer any) error {
	conn, err := dialFrom(source, address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	if _, err := conn.Write(slices.Concat(request.Frame()...)); err != nil {
		return err
	}
	var decoder remoting.Decoder
	prefix := make([]byte, decoder.PrefixSize())
	if _, err := io.ReadFull(conn, prefix); err != nil {
		return err
	}
	size, err := decoder.FrameSize(prefix)
	if err != nil {
		return err
	}
	rest := make([]byte, size-len(prefix))
	if _, err := io.ReadFull(conn, rest); err != nil {
		return err
	}
	response, err := remoting.Decode(append(prefix, rest...))
	if err != nil {
		return err
	}
	if response.Code != 0 {
		return fmt.Errorf("%s answers with code %d: %s", address, response.Code, response.Remark)
	}
	return json.Unmarshal(response.Body, answer)
}

// route returns the address of each broker name that a name server gives a client at the source.
func route(source net.IP, nameServer, topic string) (map[string]string, error) {
	var answer struct {
		BrokerDatas []struct {
			BrokerName  string
			BrokerAddrs map[string]string
		}
	}
	err := ask(source, nameServer, remoting.NewRequest(remoting.GetRoute, remoting.Fields{"topic": topic}, nil), &answer)
	addresses := map[string]string{}
	for _, broker := range answer.BrokerDatas {
		addresses[broker.BrokerName] = broker.BrokerAddrs["0"]
	}
	return addresses, err
}

// awaitRoutes waits until each name server routes the topic and knows every node, and returns the first one's route.
func (r *rig) awaitRoutes(topic string, nameServers []*cluster.Node) (first map[string]string) {
	r.Helper()
	for _, nameServer := range slices.Backward(nameServers) {
		r.must(cluster.Retry(r.Context(), 50*time.Millisecond, func(context.Context) (err error) {
			var info struct {
				BrokerAddrTable map[string]struct{ BrokerAddrs map[string]string }
			}
			request := remoting.NewRequest(remoting.GetClusterInfo, nil, nil)
			if err := ask(loopback, nameServer.NameServerAddress(), request, &info); err != nil {
				return err
			}
			if known := info.BrokerAddrTable[brokerName].BrokerAddrs; len(known) != len(r.cluster.Nodes) {
				return fmt.Errorf("name server %d knows only %v", nameServer.ID, known)
			}
			first, err = route(loopback, nameServer.NameServerAddress(), topic)
			return err
		}))
	}
	return first
}

// farNameServer returns a proxy whose clients use a node that the others do not. Routes go by the client's IP, so the
// proxy dials from another loopback address.
func (r *rig) farNameServer() string {
	r.Helper()
	near, nameServer := r.awaitRoutes("TBW102", r.cluster.Nodes), r.cluster.Nodes[0].NameServerAddress()
	for last := byte(2); last < 255; last++ {
		source := net.IPv4(127, 0, 0, last)
		far, err := route(source, nameServer, "TBW102")
		r.must(err)
		if far[brokerName] != near[brokerName] && far[brokerName] != near[aliasName] {
			r.Logf("near clients use %v, and far ones %v", near, far)
			return r.proxy(source, nameServer)
		}
	}
	r.Fatalf("every address is routed as %v is", near)
	return ""
}

func (r *rig) proxy(source net.IP, target string) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback})
	r.must(err)
	r.Cleanup(func() { _ = listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := dialFrom(source, target)
			if err != nil {
				_ = client.Close()
				continue
			}
			go relay(client, server)
			go relay(server, client)
		}
	}()
	return listener.Addr().String()
}

// grabLocks asks a node for every queue of the topic in a stranger's name, and returns how many it was given.
func grabLocks(node *cluster.Node, group, topic string, queues int) (int, error) {
	var wanted []any
	for id := range queues {
		wanted = append(wanted, map[string]any{"topic": topic, "brokerName": brokerName, "queueId": id})
	}
	body := remoting.JSON(map[string]any{"consumerGroup": group, "clientId": "stranger", "mqSet": wanted})
	var answer struct{ LockOKMQSet []any }
	err := ask(loopback, node.RocketMQAddress(), remoting.NewRequest(remoting.Lock, nil, body), &answer)
	return len(answer.LockOKMQSet), err
}
