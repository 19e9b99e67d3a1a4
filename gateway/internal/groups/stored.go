package groups

import (
	"bytes"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// The tables of a group's keys. A group is a resource of its own.
const (
	tableGroup   store.Table = 0x2a // one key
	tableMembers store.Table = 0x2b // by serial, part and chunk
)

// A member is stored in two parts, since its work changes more often than its profile. Either may be longer than one
// value, and is then cut into chunks.
const (
	partProfile = iota
	partState
	parts

	chunkBytes = 512 << 10
)

func (g *group) key(table store.Table, numbers ...uint64) string {
	return store.Key(g.ID, 0, table, numbers...)
}

func (g *group) save(tx *store.Tx) {
	var leader uint64
	if g.leader != nil {
		leader = g.leader.serial
	}
	value := core.AppendUvarints(nil,
		flag(g.isConsumer), uint64(g.generation), uint64(g.targetEpoch), uint64(g.phase), leader)
	tx.Put(g.key(tableGroup), appendTexts(value, g.token, g.protocolType, g.protocol))
}

// decode reads what save wrote, and returns the serial of the leader.
func (g *group) decode(d *core.Decoder) (leader uint64) {
	g.isConsumer = d.Uint() == 1
	g.generation = int32(d.Int())
	g.targetEpoch = int32(d.Int())
	g.phase = phase(d.Int())
	leader = d.Uint()
	decodeTexts(d, &g.token, &g.protocolType, &g.protocol)
	return leader
}

func (m *member) saveProfile(tx *store.Tx) {
	value := core.AppendUvarints(nil, uint64(m.sessionTimeout), uint64(m.rebalanceTimeout), flag(m.opaque))
	value = appendTexts(value, m.id, m.instanceID, m.client.ID, m.client.Host, m.token, m.regex, m.assignor, m.rack)
	value = appendList(value, m.logs, core.AppendSized)
	value = appendList(value, m.named, core.AppendSized)
	value = appendList(value, m.protocols, func(dst []byte, protocol protoapi.GroupProtocol) []byte {
		return core.AppendSized(core.AppendSized(dst, protocol.Name), protocol.Metadata)
	})
	m.savePart(tx, partProfile, value)
}

func (m *member) decodeProfile(d *core.Decoder) {
	m.sessionTimeout = time.Duration(d.Int())
	m.rebalanceTimeout = time.Duration(d.Int())
	m.opaque = d.Uint() == 1
	decodeTexts(d, &m.id, &m.instanceID, &m.client.ID, &m.client.Host, &m.token, &m.regex, &m.assignor, &m.rack)
	m.logs = decodeList(d, decodeText)
	m.named = decodeList(d, decodeText)
	m.protocols = decodeList(d, func(d *core.Decoder) protoapi.GroupProtocol {
		return protoapi.GroupProtocol{Name: decodeText(d), Metadata: bytes.Clone(d.Sized())}
	})
}

func (m *member) saveState(tx *store.Tx) {
	value := appendList(nil, []int32{m.epoch, m.knownEpoch, m.intactEpoch}, appendInt32)
	for _, slots := range [][]slot{m.target, m.assigned, m.revoking} {
		value = appendList(value, byLog(slots), appendPartitions)
	}
	value = core.AppendSized(value, m.assignment.Data)
	m.savePart(tx, partState, appendList(value, m.assignment.Logs, appendPartitions))
}

func (m *member) decodeState(d *core.Decoder) {
	epochs := decodeList(d, decodeInt32)
	if len(epochs) != 3 {
		d.Fail()
		return
	}
	m.epoch, m.knownEpoch, m.intactEpoch = epochs[0], epochs[1], epochs[2]
	for _, into := range []*[]slot{&m.target, &m.assigned, &m.revoking} {
		slots, err := slotsOf(decodeList(d, decodePartitions))
		if err != nil {
			d.Fail()
		}
		*into = slots
	}
	m.assignment.Data = bytes.Clone(d.Sized())
	m.assignment.Logs = decodeList(d, decodePartitions)
}

// savePart replaces a part of a member, or deletes it if value is empty.
func (m *member) savePart(tx *store.Tx, part int, value []byte) {
	key := func(chunk int) string { return m.group.key(tableMembers, m.serial, uint64(part), uint64(chunk)) }
	chunks := 0
	for ; len(value) > 0; chunks++ {
		size := min(len(value), chunkBytes)
		tx.Put(key(chunks), value[:size])
		value = value[size:]
	}
	for surplus := chunks; surplus < m.chunks[part]; surplus++ {
		tx.Delete(key(surplus))
	}
	m.chunks[part] = chunks
}

func (m *member) erase(tx *store.Tx) {
	for part := range parts {
		m.savePart(tx, part, nil)
	}
}

// load reads a group. If it is damaged, a salvage drops it, and its members then join again with their offsets intact.
func (g *group) load(tx *store.Tx) error {
	d := core.Decode(tx.Get(g.key(tableGroup)))
	leader := g.decode(&d)
	g.countForToken(1)
	members, intact := g.loadMembers(tx)
	if !d.OK() || !intact {
		return store.Damagef("its record, or that of one of its members, is damaged")
	}
	if len(members) == 0 {
		g.phase = stable
		g.setDeadline(tx.Uptime() + linger)
		return nil
	}

	g.makeMaps()
	for _, m := range members {
		g.resume(tx, m)
		if m.serial == leader {
			g.leader = m
		}
	}
	if len(g.members) < len(members) || !g.isConsistent() {
		return store.Damagef("the records of its members contradict each other")
	}
	g.chargeTargets()
	if g.phase != stable {
		g.startPhaseTimer(tx)
	}
	return nil
}

func (g *group) loadMembers(tx *store.Tx) (members []*member, intact bool) {
	var values [][parts][]byte
	intact = true
	tx.Scan(g.key(tableMembers), "", func(key string, value []byte) bool {
		serial := store.KeyNumber(key, 0)
		if len(members) == 0 || members[len(members)-1].serial != serial {
			members = append(members, &member{group: g, serial: serial})
			values = append(values, [parts][]byte{})
		}
		last := len(members) - 1
		part := store.KeyNumber(key, 1)
		intact = part < parts && store.KeyNumber(key, 2) == uint64(members[last].chunks[part])
		if intact {
			members[last].chunks[part]++
			values[last][part] = append(values[last][part], value...)
		}
		return intact
	})

	for i, m := range members {
		profile := core.Decode(values[i][partProfile])
		m.decodeProfile(&profile)
		state := core.Decode(values[i][partState])
		if state.More() {
			m.decodeState(&state)
		}
		intact = intact && profile.OK() && state.OK()
	}
	return members, intact
}

// resume puts a loaded member back in its place, with all its time ahead of it.
func (g *group) resume(tx *store.Tx, m *member) {
	g.lastSerial = m.serial
	g.list(m)
	g.count(&m.profile, 1)
	for _, slots := range [][]slot{m.assigned, m.revoking} {
		for _, s := range slots {
			g.owners[s] = m
		}
	}
	m.owesSync = g.phase == syncing
	m.revokeBy = tx.Uptime() + m.rebalanceTimeout
	m.recharge()
	m.renew(tx)
}

// isConsistent checks what the rules take for granted, which keys that were salvaged from different moments may break.
func (g *group) isConsistent() bool {
	owned := 0
	for _, m := range g.members {
		owned += len(m.assigned) + len(m.revoking)
		if g.isConsumer != (len(m.protocols) == 0) {
			return false
		}
	}
	return owned == len(g.owners) && (g.isConsumer || g.phase == joining || g.leader != nil)
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func appendTexts(dst []byte, texts ...string) []byte {
	for _, text := range texts {
		dst = core.AppendSized(dst, text)
	}
	return dst
}

func decodeText(d *core.Decoder) string { return string(d.Sized()) }

func decodeTexts(d *core.Decoder, into ...*string) {
	for _, text := range into {
		*text = decodeText(d)
	}
}

func appendList[T any](dst []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	dst = core.AppendUvarints(dst, uint64(len(items)))
	for _, item := range items {
		dst = appendItem(dst, item)
	}
	return dst
}

func decodeList[T any](d *core.Decoder, decodeItem func(*core.Decoder) T) (items []T) {
	for range d.Count() {
		items = append(items, decodeItem(d))
	}
	return items
}

func appendInt32(dst []byte, number int32) []byte {
	return core.AppendUvarints(dst, uint64(uint32(number)))
}

func decodeInt32(d *core.Decoder) int32 { return int32(d.Uint()) }

func appendPartitions(dst []byte, each protoapi.GroupPartitions) []byte {
	dst = core.AppendSized(core.AppendUvarints(dst, each.Log.ID), each.Log.Name)
	return appendList(dst, each.Partitions, appendInt32)
}

func decodePartitions(d *core.Decoder) protoapi.GroupPartitions {
	log := protoapi.LogRef{ID: d.Uint(), Name: decodeText(d)}
	return protoapi.GroupPartitions{Log: log, Partitions: decodeList(d, decodeInt32)}
}
