package replyaudit

// lexicon is a read-only hash table of words. The prose scanner looks up every
// word of every reply, and it can hash one as it reads it, which a map can't
// make use of: with a map, lookups were a fifth of an audit's time.
type lexicon []struct {
	word  string
	class class
}

func hashByte(h uint32, c byte) uint32 { return (h ^ uint32(c)) * 16777619 }

func hashWord(word string) (h uint32) {
	for i := range len(word) {
		h = hashByte(h, word[i])
	}
	return h
}

func newLexicon(words map[string]class) lexicon {
	size := 1
	for size < 4*len(words) {
		size *= 2
	}
	l := make(lexicon, size)
	for word, c := range words {
		i := l.slot(word, hashWord(word))
		l[i].word, l[i].class = word, c
	}
	return l
}

// slot returns where word is, or the empty slot where it would go.
func (l lexicon) slot(word string, hash uint32) int {
	for i := int(hash >> 8); ; i++ {
		if i &= len(l) - 1; l[i].class == 0 || l[i].word == word {
			return i
		}
	}
}

func (l lexicon) class(word string, hash uint32) class { return l[l.slot(word, hash)].class }
