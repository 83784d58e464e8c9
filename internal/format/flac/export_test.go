package flac

const ChunkBytes = chunkBytes
