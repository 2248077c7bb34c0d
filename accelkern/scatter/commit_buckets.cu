// Blocks take the buckets in turn, and add each one's lists, or its row of totals, to `out`.
#include "commit.cuh"
#include "buckets.cuh"

using Sum = SUM;
constexpr int LANES = 16 / sizeof(Total);
template <class T> struct alignas(sizeof(T) * LANES) Vector { T lane[LANES]; };
using Word = Choose<sizeof(Out) == 1, uint32, Choose<sizeof(Out) == 2, uint2, uint4>::Type>::Type;
constexpr int WORDS = sizeof(Word) == 16 ? UNROLL / 2 : UNROLL;
static_assert(BUCKET_BINS % (BLOCK * UNROLL * LANES) == 0, "a bucket is walked in whole rounds");

// A bucket's lists in BLOCK batches. Their entries are numbered through, so that the threads share
// them evenly however long each list is.
struct Lists {
    uint32 first_number[BLOCK], to_place[BLOCK];

    // Returns how many entries there are, and in `lists` how many lists have any.
    __device__ uint32 find(const Buckets& buckets, const Plan& plan, uint32 bucket,
                           uint32 first_batch, uint32& lists) {
        const uint32 batch = first_batch + threadIdx.x;
        uint32 start = 0, length = 0;
        if (batch * plan.batch < plan.count) {
            const uint16* const end = buckets.ends + batch * buckets.count + bucket;
            start = bucket ? end[-1] : 0;
            length = *end - start;
        }
        const Scan entries = scan(length);
        __syncthreads();
        const Scan found = scan(length > 0);
        if (length > 0) {
            first_number[found.before] = entries.before;
            to_place[found.before] = batch * uint32(plan.batch) + start - entries.before;
        }
        __syncthreads();
        lists = found.total;
        return entries.total;
    }

    __device__ void add_up(const Entry* entries, uint32 count, uint32 lists, Sum* sums) const {
        for (uint32 first = threadIdx.x; first - lane() < count; first += UNROLL * BLOCK) {
            uint32 numbers[UNROLL], list[UNROLL] = {};
#pragma unroll
            for (int step = 0; step < UNROLL; ++step) {
                numbers[step] = min(first + step * BLOCK, count - 1);
            }
            for (uint32 among = lists; among > 1; among -= among / 2) {
#pragma unroll
                for (int step = 0; step < UNROLL; ++step) {
                    const uint32 middle = list[step] + among / 2;
                    if (first_number[middle] <= numbers[step]) list[step] = middle;
                }
            }
            Entry loaded[UNROLL];
#pragma unroll
            for (int step = 0; step < UNROLL; ++step) {
                loaded[step] = entries[to_place[list[step]] + numbers[step]];
            }
#pragma unroll
            for (int step = 0; step < UNROLL; ++step) {
                if (first - lane() + step * BLOCK >= count) break;
                Bin bin = first + step * BLOCK < count ? loaded[step].bin : NO_BIN;
                Sum term = widened<Sum>(VALUE(loaded[step].value));
                merge_across_warp(bin, term);
                if (bin != NO_BIN) add_in_shared(sums + bin, term);
            }
        }
    }
};

// One bucket's part of `out`.
struct Target {
    char* start;
    int64 stride;
    bool has_vectors;

    __device__ Target(char* out, const Plan& plan, int64 bucket)
        : start(out + bucket * BUCKET_BINS * plan.out_stride),
          stride(plan.out_stride),
          has_vectors(stride == sizeof(Out) && uint64(out) % sizeof(Word) == 0 &&
                      (bucket + 1) * BUCKET_BINS <= plan.bins) {}

    template <class T, class AsTotal> __device__ void add(const T* sums, AsTotal as_total) const {
        if (has_vectors) return add_vectors(reinterpret_cast<const Vector<T>*>(sums), as_total);
        for (uint32 first = threadIdx.x; first < BUCKET_BINS; first += UNROLL * BLOCK) {
            uint32 bins[UNROLL];
            Total totals[UNROLL];
#pragma unroll
            for (int step = 0; step < UNROLL; ++step) {
                bins[step] = first + step * BLOCK;
                totals[step] = as_total(sums[bins[step]]);
            }
            commit(start, stride, bins, totals);
        }
    }

    template <class T, class AsTotal>
    __device__ void add_vectors(const Vector<T>* sums, AsTotal as_total) const {
        Word* const out = reinterpret_cast<Word*>(start);
        for (uint32 first = threadIdx.x; first < BUCKET_BINS / LANES; first += WORDS * BLOCK) {
            Word words[WORDS];
            Vector<T> vectors[WORDS];
            bool changes[WORDS] = {};
#pragma unroll
            for (int step = 0; step < WORDS; ++step) {
                vectors[step] = sums[first + step * BLOCK];
#pragma unroll
                for (const T sum : vectors[step].lane) changes[step] |= !is_zero(sum);
                if (changes[step]) words[step] = out[first + step * BLOCK];
            }
#pragma unroll
            for (int step = 0; step < WORDS; ++step) {
                if (!changes[step]) continue;
                Out values[LANES];
                memcpy(values, &words[step], sizeof(Word));
#pragma unroll
                for (int at = 0; at < LANES; ++at) {
                    const Total total = as_total(vectors[step].lane[at]);
                    if (!is_zero(total)) values[at] = raised(values[at], total);
                }
                memcpy(&words[step], values, sizeof(Word));
                out[first + step * BLOCK] = words[step];
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(BLOCK, RESIDENT)
NAME(char* out, Total scalar, const Plan plan, int64 call_id, char* memory) {
    extern __shared__ uint4 words[];
    __shared__ Lists lists;
    static_assert(sizeof(lists) + 4 * WARP <= STATIC_BYTES, "the host has left too little room");
    Sum* const sums = reinterpret_cast<Sum*>(words);
    const Buckets buckets(memory, plan);
    const Buckets::Choice choice = *buckets.choice;
    if (plan.is_refused(call_id) | !choice.any_listed) return;

    for (uint32 bucket = blockIdx.x; bucket < buckets.count; bucket += gridDim.x) {
        const Target target(out, plan, bucket);
        if (choice.crowded && !buckets.is_listed(bucket)) {
            if (!IN_PLACE) target.add(buckets.row(bucket), [](Total total) { return total; });
            continue;
        }
        uint32 added = 0;
        for (uint32 batch = 0; batch * plan.batch < plan.count; batch += BLOCK) {
            uint32 list_count;
            const uint32 count = lists.find(buckets, plan, bucket, batch, list_count);
            if (count == 0) continue;
            if (added == 0) {
                fill(words, BUCKET_BINS * sizeof(Sum) / sizeof(uint4), uint4{});
                __syncthreads();
            }
            lists.add_up(buckets.entries, count, list_count, sums);
            added += count;
        }
        if (added == 0) continue;
        __syncthreads();
        target.add(sums, [&](Sum sum) {
            return COUNTS && sum ? op::mul(Total(sum), scalar) : Total(sum);
        });
    }
}
