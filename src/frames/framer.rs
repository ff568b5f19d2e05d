//! Gathers records that arrive in partition order into frames.

use super::{FrameConsumer, FramePipe, frame_bytes};
use crate::error::Result;
use crate::layout::RawFrame;
use crate::memory::try_reserve;
use crate::model::Layout;
use crate::model::packed::{Packing, copy_short};
use crate::task::Task;

pub(crate) struct Framer<'a> {
    task: &'a mut Task,
    pipe: &'a mut FramePipe,
    consumer: &'a mut dyn FrameConsumer,
    packing: Packing,
    frame_bytes: usize,
    staging: Vec<u8>,
    len: usize,
    partition: u32,
    count: usize,
}

impl<'a> Framer<'a> {
    pub fn new(
        task: &'a mut Task,
        pipe: &'a mut FramePipe,
        layout: Layout,
        consumer: &'a mut dyn FrameConsumer,
    ) -> Self {
        let (packing, frame_bytes) = (Packing::new(layout), frame_bytes(layout));
        Self {
            task,
            pipe,
            consumer,
            packing,
            frame_bytes,
            staging: vec![0; frame_bytes],
            len: 0,
            partition: 0,
            count: 0,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, partition: u32, key: &[u8], value: &[u8]) -> Result<()> {
        let packing = self.packing;
        packing.pack(key, value, self.slot(partition, packing.header() + key.len() + value.len())?);
        Ok(())
    }

    #[inline(always)]
    pub fn push_packed(&mut self, partition: u32, record: &[u8]) -> Result<()> {
        copy_short(record, self.slot(partition, record.len())?);
        Ok(())
    }

    /// Delivers every frame.
    pub fn finish(mut self) -> Result<()> {
        self.start_frame(0, 0)?;
        self.pipe.flush(self.consumer)
    }

    #[inline(always)]
    fn slot(&mut self, partition: u32, size: usize) -> Result<&mut [u8]> {
        if partition != self.partition || self.len + size > self.frame_bytes {
            self.start_frame(partition, size)?;
        }
        self.count += 1;
        self.len += size;
        Ok(&mut self.staging[self.len - size..self.len])
    }

    #[inline(never)]
    fn start_frame(&mut self, partition: u32, first_size: usize) -> Result<()> {
        if self.count > 0 {
            let raw = RawFrame::packed(self.partition, self.count, &self.staging[..self.len]);
            self.pipe.push(self.task, raw, self.consumer)?;
        }
        (self.partition, self.len, self.count) = (partition, 0, 0);
        if first_size > self.staging.len() {
            try_reserve(&mut self.staging, first_size)?;
            self.staging.resize(first_size, 0);
        }
        Ok(())
    }
}
