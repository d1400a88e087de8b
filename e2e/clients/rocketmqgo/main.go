// Command rocketmqgo drives rocketmq-client-go. The programs in ../rocketmq and ../spring speak the same line
// protocol, whose fields are separated by single spaces. NAMESERVERS is joined by semicolons, and times are in
// milliseconds since 1970.
//
// To check, a program tries the named features, or else all that its client has, side by side and against any
// RocketMQ. FAR are name servers that route to other nodes, if there are any. LEVELS are the broker's first four delay
// levels in milliseconds, joined by commas.
//
//	DRIVER check NAMESERVERS FAR LEVELS [FEATURE...]
//	< start FEATURE
//	< pass FEATURE MILLISECONDS
//	< fail FEATURE REASON...
//
// To obey, it does as it is told until its input ends. Each send is a plain synchronous one on a thread of its own.
// A member takes each queue's messages up to the offset END, and then pauses there. POLL is the Java client's
// interval between asking for routes; 0 keeps its default. PROPERTIES, and a BODY that is received, are URL-encoded.
//
//	DRIVER obey NAMESERVERS POLL
//	> send TOPIC BODY PROPERTIES
//	< sent BODY STARTED QUEUE OFFSET
//	< failed BODY STARTED REASON...
//	> join GROUP TOPIC TAGS concurrent|orderly END
//	< got GROUP TIME QUEUE OFFSET BODY PROPERTIES
//	< paused GROUP QUEUE
//	> leave GROUP
//	< left GROUP
//
// To log in, it checks over TLS that the user can use the topic "open" and not "closed", and that a wrong key is refused.
//
//	DRIVER login NAMESERVERS USER KEY
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"tercet/e2e/clients/driver"
)

var checks = map[string]func(*scene){
	"sync": checkSync, "async": checkAsync, "one-way": checkOneWay, "batch": checkBatch, "selector": checkSelector,
	"compressed": checkCompressed, "largest-body": checkLargestBody, "auto-creation": checkAutoCreation,
	"request-reply": checkRequestReply, "trace": checkTrace, "admin": checkAdmin,

	"pull": checkPull, "long-poll": checkLongPoll, "rebalance": checkRebalance, "broadcast": checkBroadcast,
	"restart": checkRestart, "orderly": checkOrderly, "tag-filter": checkTagFilter, "sql-filter": checkSQLFilter,

	"delay-levels": checkLevels, "timers": checkTimers, "distant-timer": checkDistantTimer, "retries": checkRetries,
	"orderly-dead-letter": checkOrderlyDeadLetter, "transactions": checkTransactions,
	"first-decision-stands": checkFirstDecisionStands,
}

func main() {
	switch {
	case len(os.Args) == 4 && os.Args[1] == "obey":
		obey(strings.Split(os.Args[2], ";"))
	case len(os.Args) >= 5 && os.Args[1] == "check":
		names := os.Args[5:]
		if len(names) == 0 {
			names = slices.Sorted(maps.Keys(checks))
		}
		run(connect(os.Args[2], os.Args[3], os.Args[4]), checks, names)
	case len(os.Args) == 5 && os.Args[1] == "login":
		logins := loginChecks(os.Args[3], os.Args[4])
		run(target{near: strings.Split(os.Args[2], ";")}, logins, slices.Sorted(maps.Keys(logins)))
	default:
		log.Fatal("usage: rocketmqgo check NAMESERVERS FAR LEVELS [FEATURE...] | obey NAMESERVERS POLL | login NAMESERVERS USER KEY")
	}
}

func run(target target, checks map[string]func(*scene), names []string) {
	var running sync.WaitGroup
	for _, name := range names {
		driver.Emit("start", name)
		running.Go(func() {
			topic := fmt.Sprint(name, "-", os.Getpid())
			s, start := &scene{target: target, topic: topic, group: "group-" + topic}, time.Now()
			defer func() {
				if failure := recover(); failure != nil {
					driver.Emit("fail", name, strings.ReplaceAll(fmt.Sprint(failure), "\n", "|"))
				}
			}()
			checks[name](s)
			driver.Emit("pass", name, time.Since(start).Milliseconds())
		})
	}
	running.Wait()
}
